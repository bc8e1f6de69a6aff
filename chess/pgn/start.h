#pragma once

#include <variant>

#include "tabiya/chess/pgn.h"
#include "tabiya/chess/position.h"

namespace tabiya::chess::pgn {

/// Whether the Variant tag names chess, Chess960, or chess from another position.
bool has_chess_rules(const PgnTags& tags);

/// Returns the position that a game of chess starts from. Its FEN may have too few or too many
/// fields, and rights to castle or to take en passant that the board has lost.
std::variant<Position, PgnFault> start_of(const PgnGame& game);

}  // namespace tabiya::chess::pgn
