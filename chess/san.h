#pragma once

// Moves as games are written down: "Nf3", "exd8=Q+", "O-O".

#include <string>
#include <string_view>

#include "tabiya/chess/moves.h"

namespace tabiya::chess {

/// For a legal move.
std::string to_san(Move move, const Position& position);

/// It also takes 0-0, e8Q, Ng1-f3, ♘f3, UCI moves, and any marks behind the move. `moves` are the
/// position's legal ones. Throws an Error unless the text names exactly one of them.
Move parse_san(std::string_view text, const Position& position, const MoveList& moves);

}  // namespace tabiya::chess
