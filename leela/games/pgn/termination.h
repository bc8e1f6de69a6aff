#pragma once

// How a game ended, in the words of the standard, Lichess, Chess.com, cutechess or a chess server.

#include <cstdint>
#include <string>
#include <vector>

#include "tabiya/chess/pgn.h"

namespace tabiya::leela {

enum class Termination : uint8_t {
  kNormal,  ///< A mate, a resignation, or a draw by rule or agreement.
  kAdjudication,
  kTime,
  kAbandoned,  ///< A player left, or an engine crashed or stalled.
  kInfraction,
  kUnknown,
};

/// The names are in the order of the values.
const std::vector<std::string>& termination_names();

/// Reads the Termination tag. Without one, the last comment may tell of a forfeit.
Termination termination_of(const chess::PgnGame& game);

/// Whether such a result says nothing about the position.
constexpr bool is_forfeit(Termination termination) {
  return termination == Termination::kTime || termination == Termination::kAbandoned ||
         termination == Termination::kInfraction;
}

}  // namespace tabiya::leela
