#include "tabiya/leela/run/metrics/strength.h"

#include "tabiya/leela/play/match.h"
#include "tabiya/leela/play/puzzles.h"

namespace tabiya::leela {
namespace {

Scalars scalars_of(const MatchScore& score) {
  const auto [low, high] = score.interval();
  return {{"score", score.share()},
          {"elo", score.elo(score.share())},
          {"elo_low", score.elo(low)},
          {"elo_high", score.elo(high)}};
}

Scalars scalars_of(const PuzzleScore& score) {
  Scalars values = {
      {"solved", static_cast<double>(score.solved()) / static_cast<double>(score.puzzles())}};
  if (const auto rating = score.rating()) {
    values.insert(
        {{"rating", rating->value}, {"rating_low", rating->low}, {"rating_high", rating->high}});
  }
  return values;
}

}  // namespace

std::optional<StrengthMetric> StrengthMetric::open(const MetricSpec& spec) {
  StrengthMetric metric;
  metric.spec_ = spec;
  if (spec.source == MetricSpec::Source::kMatch) {
    metric.opponent_ = load_player(spec.input, spec.by_value || spec.nodes > 1).net;
  } else if (spec.source == MetricSpec::Source::kPuzzles) {
    metric.puzzles_ = read_puzzles({spec.input}, spec.max_puzzles);
  } else {
    return std::nullopt;
  }
  return metric;
}

std::optional<Scalars> StrengthMetric::measure(const Net& net, Device device,
                                               const std::atomic<bool>* stop) const {
  const ContestantDefaults defaults = {
      .nodes = spec_.by_value ? 0 : spec_.nodes, .by_value = spec_.by_value, .device = device};
  const Contestant player = Contestant::from_net("the run's net", net, {}, defaults);
  if (spec_.source == MetricSpec::Source::kPuzzles) {
    const PuzzleScore score = solve_puzzles(player, puzzles_, {.stop = stop}).score;
    if (score.puzzles() < std::ssize(puzzles_)) return std::nullopt;
    return scalars_of(score);
  }
  const Contestant opponent = Contestant::from_net(spec_.input, opponent_, {}, defaults);
  const MatchScore score = play_match(player, opponent, {.games = spec_.games, .stop = stop});
  if (score.games() < spec_.games) return std::nullopt;
  return scalars_of(score);
}

}  // namespace tabiya::leela
