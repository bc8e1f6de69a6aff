#include "tabiya/leela/search/time_manager.h"

#include <algorithm>
#include <cmath>

namespace tabiya::leela {
namespace {

/// The median of the moves still to come, if games' lengths follow a log-logistic distribution.
double expected_moves(int plies_played) {
  constexpr double kMedianLength = 51.5;
  constexpr double kSteepness = 7;
  const double played = plies_played / 2.0;
  return kMedianLength *
             std::pow(1 + 2 * std::pow(played / kMedianLength, kSteepness), 1 / kSteepness) -
         played;
}

}  // namespace

double TimeManager::budget(const chess::Position& position, const GameClock& clock,
                           double overhead) const {
  const int plies = 2 * (position.setup().move_number - 1) + position.to_move();
  double moves = expected_moves(plies);
  if (clock.moves_to_go) moves = std::clamp<double>(*clock.moves_to_go, 1, moves);
  const double available = std::max(clock.remaining - overhead, 0.0);
  double seconds =
      std::max(clock.remaining + clock.increment * (moves - 1) - overhead - saved_, 0.0) / moves +
      saved_;
  // The first search has no tree to reuse.
  if (is_first_search_) seconds *= 2.8 + 0.25 * std::min(plies, 12);
  // Saved time or a large increment must not empty the clock while there are moves to come.
  return std::min(seconds, moves > 1 ? available / 2 : available);
}

void TimeManager::record(double budget, double seconds_used) {
  is_first_search_ = false;
  saved_ = std::max(budget - seconds_used, 0.0);
}

}  // namespace tabiya::leela
