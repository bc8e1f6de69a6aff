#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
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

  /// Returns the fraction of all points won. This and the functions below need at least one game.
  double share() const;
  /// Returns the variance of share().
  double variance() const;
  /// Returns the 95% confidence interval of share().
  std::pair<double, double> interval() const;
  /// Converts a share of the points to an Elo difference. A clean sweep counts as half a game less.
  double elo(double share) const;

 private:
  std::array<int64_t, 3> games_{};  ///< Game counts, indexed by points.
  std::array<int64_t, 5> pairs_{};
};

/// A sequential probability ratio test of whether a side's lead is `elo0` or `elo1`. Each wrong
/// answer has a chance of 5%.
struct Sprt {
  enum class Verdict : uint8_t { kElo0, kElo1 };
  /// The test ends once the log-likelihood ratio is this far from 0, which is ln(0.95 / 0.05).
  static constexpr double kBound = 2.944;

  double elo0 = 0;
  double elo1 = 5;

  /// Reads "ELO0,ELO1". Throws an Error unless they are two numbers, of which the first is lower.
  static Sprt parse(std::string_view text);

  double log_likelihood_ratio(const MatchScore& score) const;
  std::optional<Verdict> verdict(const MatchScore& score) const;
};

}  // namespace tabiya::leela
