#pragma once

#include <optional>

#include "tabiya/chess/position.h"

namespace tabiya::leela {

/// One player's clock, in seconds.
struct GameClock {
  double remaining = 0;
  double increment = 0;
  std::optional<int> moves_to_go;  ///< Until the clock gets more time.
};

/// Spreads a game's time over its moves.
class TimeManager {
 public:
  /// The seconds to search this position. `overhead` is the time that a move loses outside the
  /// search, and is never spent.
  double budget(const chess::Position& position, const GameClock& clock, double overhead) const;
  /// What a search leaves of its budget goes to the next one.
  void record(double budget, double seconds_used);

 private:
  bool is_first_search_ = true;
  double saved_ = 0;
};

}  // namespace tabiya::leela
