#pragma once

#include <string>
#include <string_view>

#include "tabiya/chess/position.h"

namespace tabiya::chess {

/// The two counters may be left out. Castling rights are KQkq, for the outermost rooks, or the
/// rooks' files (X-FEN and Shredder-FEN). Throws an Error for bad text or an impossible position.
Position parse_fen(std::string_view fen);

/// X-FEN, which for ordinary chess is plain FEN.
std::string to_fen(const Position& position);

}  // namespace tabiya::chess
