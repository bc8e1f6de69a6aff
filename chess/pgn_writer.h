#pragma once

#include <span>
#include <string>

#include "tabiya/chess/pgn.h"
#include "tabiya/chess/position.h"

namespace tabiya::chess {

/// One game from the ordinary start, and a blank line. The tags must hold its Result.
std::string pgn_text(const PgnTags& tags, std::span<const Move> moves);

}  // namespace tabiya::chess
