#pragma once

#include <optional>
#include <string_view>

#include "tabiya/chess/history.h"

namespace tabiya::chess {

struct Ending {
  std::string_view cause;  ///< For example, "stalemate".
  bool is_mate = false;    ///< The side to move has lost. Otherwise it is a draw.
};

/// Whether neither side has the material for any mate.
bool cannot_mate(const Board& board);

/// How the game has ended, or nothing if it goes on. A draw that could be claimed counts.
std::optional<Ending> ending_of(const History& game);

}  // namespace tabiya::chess
