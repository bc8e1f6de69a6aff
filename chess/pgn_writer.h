#pragma once

#include <span>
#include <string>

#include "tabiya/chess/pgn.h"
#include "tabiya/chess/position.h"

namespace tabiya::chess {

/// One game and a blank line. The tags must hold its Result. A game from another position than the
/// ordinary start gets the tags that say so.
std::string pgn_text(PgnTags tags, std::span<const Move> moves,
                     const Position& start = Position::start());

}  // namespace tabiya::chess
