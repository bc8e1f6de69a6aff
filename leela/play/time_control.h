#pragma once

#include <optional>
#include <string_view>

#include "tabiya/leela/search/time_manager.h"

namespace tabiya::leela {

/// The time that each side of a game has, in seconds.
struct TimeControl {
  double base = 0;
  double increment = 0;
  std::optional<int> moves;  ///< The clock gets `base` again after this many moves.

  /// Reads [MOVES/]BASE[+INCREMENT], where BASE is seconds or MINUTES:SECONDS, as in "10+0.1" and
  /// "40/2:30". Throws an Error for anything else.
  static TimeControl parse(std::string_view text);

  GameClock first_clock() const { return {base, increment, moves}; }
  /// Updates the clock for a move that took this long. Returns false if its time has run out.
  bool charge(GameClock& clock, double seconds) const;
};

}  // namespace tabiya::leela
