#include "tabiya/leela/play/match_score.h"

#include <algorithm>
#include <cmath>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/play/words.h"

namespace tabiya::leela {

void MatchScore::add_pair(int points, int other_points) {
  ++games_.at(points);
  ++games_.at(other_points);
  ++pairs_.at(points + other_points);
}

double MatchScore::share() const {
  return static_cast<double>(2 * wins() + draws()) / static_cast<double>(2 * games());
}

/// One lost pair and one won pair are added to the variance, so that a few equal results do not
/// look like certainty.
double MatchScore::variance() const {
  const double mean = share();
  double squares = mean * mean + (1 - mean) * (1 - mean);
  for (size_t points = 0; points < pairs_.size(); ++points) {
    const double distance = static_cast<double>(points) / 4 - mean;
    squares += static_cast<double>(pairs_[points]) * distance * distance;
  }
  const double pairs = static_cast<double>(games()) / 2;
  return squares / (pairs * pairs);
}

std::pair<double, double> MatchScore::interval() const {
  constexpr double kDeviations = 1.96;
  const double margin = kDeviations * std::sqrt(variance());
  return {std::max(share() - margin, 0.0), std::min(share() + margin, 1.0)};
}

double MatchScore::elo(double share) const {
  const double least = 0.5 / static_cast<double>(games());
  share = std::clamp(share, least, 1 - least);
  return 400 * std::log10(share / (1 - share));
}

Sprt Sprt::parse(std::string_view text) {
  constexpr double kMaxElo = 1000;
  const size_t comma = std::min(text.find(','), text.size());
  const std::optional<double> low = real_number(trimmed(text.substr(0, comma)));
  const std::optional<double> high =
      real_number(trimmed(text.substr(std::min(comma + 1, text.size()))));
  if (low && high && -kMaxElo <= *low && *low < *high && *high <= kMaxElo) return {*low, *high};
  throw Error('"' + excerpt(text) + "\" is not two Elo differences from -1000 to 1000",
              "write the lower one first, as in 0,10");
}

/// This is the normal approximation, with the variance that the pairs have shown.
double Sprt::log_likelihood_ratio(const MatchScore& score) const {
  if (score.games() == 0) return 0;
  const auto share_at = [](double elo) { return 1 / (1 + std::pow(10, -elo / 400)); };
  const double low = share_at(elo0);
  const double high = share_at(elo1);
  return (high - low) * (2 * score.share() - low - high) / (2 * score.variance());
}

std::optional<Sprt::Verdict> Sprt::verdict(const MatchScore& score) const {
  const double ratio = log_likelihood_ratio(score);
  if (std::abs(ratio) < kBound) return std::nullopt;
  return ratio > 0 ? Verdict::kElo1 : Verdict::kElo0;
}

}  // namespace tabiya::leela
