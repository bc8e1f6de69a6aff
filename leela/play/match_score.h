#pragma once

#include <array>
#include <cstdint>
#include <utility>

namespace tabiya::leela {

/// One side's results. The two games of an opening are not independent, so the pairs are the
/// samples.
class MatchScore {
 public:
  /// Each game's points are 0, 1 or 2.
  void add_pair(int points, int other_points);

  int64_t losses() const { return games_[0]; }
  int64_t draws() const { return games_[1]; }
  int64_t wins() const { return games_[2]; }
  int64_t games() const { return wins() + draws() + losses(); }

  /// Of all points. It and what follows need a game.
  double share() const;
  /// For the share, at 95%.
  std::pair<double, double> interval() const;
  /// The difference that a share stands for. A clean sweep counts as half a game less.
  double elo(double share) const;

 private:
  std::array<int64_t, 3> games_{};  ///< By their points.
  std::array<int64_t, 5> pairs_{};
};

}  // namespace tabiya::leela
