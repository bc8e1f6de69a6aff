#include "tabiya/leela/recipes/human_fit.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "tabiya/chess/ending.h"
#include "tabiya/engine/base/threads.h"
#include "tabiya/leela/play/human.h"
#include "tabiya/leela/records/batch_source.h"
#include "tabiya/leela/search/batched_search.h"

namespace tabiya::leela {
namespace {

/// Rarer moves are hardly ever drawn once the temperature is below 1.
constexpr double kMinProbability = 0.02;
constexpr size_t kMaxJudgedPositions = 5000;
constexpr size_t kMaxSearchedPositions = 1000;
/// A lower temperature makes a bot hardly any stronger. A bot that searches has this one.
constexpr double kLowTemperature = 0.3;

/// Returns up to `count` of the decisions from `first_ply` on, evenly spaced.
std::vector<const Decision*> sample_of(std::span<const Decision> decisions, size_t count,
                                       int first_ply = 0) {
  std::vector<const Decision*> all;
  for (const Decision& decision : decisions) {
    if (game_ply(decision.position()) >= first_ply) all.push_back(&decision);
  }
  std::vector<const Decision*> sample(std::min(all.size(), count));
  for (size_t i = 0; i < sample.size(); ++i) sample[i] = all[i * all.size() / sample.size()];
  return sample;
}

/// Returns the winning chances that each move leaves its player. A value head overlooks most
/// tactics, and the policy sees many of them. So each move is followed by the likeliest reply, and
/// by the likeliest answer to that, and the two positions' values are averaged.
std::vector<double> chances_after(const Decision& decision, std::span<const chess::Move> moves,
                                  const Predictor& judge) {
  constexpr int kPlies = 3;
  std::vector<chess::History> lines(moves.size(), decision.history());
  for (size_t i = 0; i < moves.size(); ++i) lines[i].play(moves[i]);
  const chess::Color player = decision.position().to_move();
  std::vector<double> chances(moves.size(), 0.5);
  for (int ply = 1; ply <= kPlies; ++ply) {
    const std::vector<Evaluation> evaluations = evaluate(judge, lines);
    for (size_t i = 0; i < lines.size(); ++i) {
      const std::optional<chess::Ending> ending = chess::ending_of(lines[i]);
      const double q = !ending ? evaluations[i].value->q : ending->is_mate ? -1 : 0;
      if (ply > 1) chances[i] += (lines[i].current().to_move() == player ? q : -q) / 4;
      if (!ending) lines[i].play(likeliest_move(evaluations[i]));
    }
  }
  return chances;
}

/// What the bot's likely moves and the player's move lose against the best of the former.
struct JudgedPosition {
  bool is_opening = false;
  std::vector<double> probabilities;  ///< Relative to the likeliest move's.
  std::vector<double> losses;
  double players_loss = 0;

  JudgedPosition(const Decision& decision, const Predictor& judge)
      : is_opening(game_ply(decision.position()) < kOpeningPlies) {
    const double top = probability_of(likeliest_move(decision.evaluation), decision.evaluation);
    std::vector<chess::Move> moves;
    for (const Evaluation::Choice& choice : decision.evaluation.policy) {
      if (choice.p < std::min(kMinProbability, top)) continue;
      moves.push_back(choice.move);
      probabilities.push_back(choice.p / top);
    }
    const size_t played = std::ranges::find(moves, decision.played()) - moves.begin();
    if (played == moves.size()) moves.push_back(decision.played());
    const std::vector<double> chances = chances_after(decision, moves, judge);
    const auto likely = std::span(chances).first(probabilities.size());
    const double best = std::ranges::max(likely);
    for (const double chance : likely) losses.push_back(best - chance);
    players_loss = best - chances[played];
  }

  double bots_loss(double temperature) const {
    double weights = 0;
    double loss = 0;
    for (size_t i = 0; i < losses.size(); ++i) {
      const double weight = std::pow(probabilities[i], is_opening ? 1 : 1 / temperature);
      weights += weight;
      loss += weight * losses[i];
    }
    return loss / weights;
  }
};

HumanFit fit_temperature(std::span<const Decision> decisions, const Predictor& judge,
                         const std::atomic<bool>* stop) {
  const double usual = std::round(100.0 * HumanLevel().temperature) / 100;
  HumanFit fit = {usual};
  if (judge.model().value_heads.empty()) return fit;
  std::vector<JudgedPosition> positions;
  double players_loss = 0;
  for (const Decision* decision : sample_of(decisions, kMaxJudgedPositions)) {
    if (stop != nullptr && *stop) throw Interrupted();
    if (!std::isfinite(decision->evaluation.policy[0].p)) return fit;
    players_loss += positions.emplace_back(*decision, judge).players_loss;
  }
  if (!(players_loss > 0)) return fit;

  // This is the most probable temperature. The prior keeps a few games from moving it far.
  constexpr double kPriorDeviation = 0.25;
  constexpr double kDeviationOfAMove = 1.7;  // As a multiple of the player's mean loss.
  const double deviation = kDeviationOfAMove / std::sqrt(static_cast<double>(positions.size()));
  double lowest = HUGE_VAL;
  for (int hundredths = 10; hundredths <= 120; hundredths += 2) {
    const double temperature = hundredths / 100.0;
    double ratio = 0;
    for (const JudgedPosition& position : positions)
      ratio += position.bots_loss(temperature) / players_loss;
    const double cost =
        std::pow((ratio - 1) / deviation, 2) + std::pow((temperature - usual) / kPriorDeviation, 2);
    if (cost >= lowest) continue;
    lowest = cost;
    fit = {.temperature = temperature, .error_ratio = ratio};
  }
  return fit;
}

/// Human mode's searches of the player's positions. They keep their trees as their limit grows.
class GrowingSearches {
 public:
  GrowingSearches(std::span<const Decision* const> decisions, const Predictor& bot)
      : decisions_(decisions), bot_(bot) {
    const int64_t bytes = hash_mib_for(HumanLevel::kMaxNodes) << 20;
    for (const Decision* decision : decisions)
      searches_.emplace_back(human_search({}, decision->position()).options, bytes);
  }

  /// Returns for each position whether the best move after this many nodes is the player's.
  std::vector<bool> matches_at(int64_t nodes, const std::atomic<bool>* stop) {
    std::vector<Search*> started;
    for (size_t i = 0; i < searches_.size(); ++i)
      started.emplace_back(&searches_[i])->start(decisions_[i]->history(), {.nodes = nodes});
    const int batch_size = BatchedSearch::games_at_once(bot_.device());
    parallel_for(std::ssize(started), batch_size, [&](int64_t begin, int64_t end) {
      BatchedSearch(bot_, batch_size)
          .run(std::span(started).subspan(begin, end - begin), {.stop = stop});
    });
    if (stop != nullptr && *stop) throw Interrupted();
    std::vector<bool> matches(searches_.size());
    for (size_t i = 0; i < matches.size(); ++i)
      matches[i] = searches_[i].best_move() == decisions_[i]->played();
    return matches;
  }

 private:
  std::span<const Decision* const> decisions_;
  const Predictor& bot_;
  std::deque<Search> searches_;
};

/// Whether `after` has more matches than `before`, by more than the standard error of a sign test.
bool has_more_matches(const std::vector<bool>& before, const std::vector<bool>& after) {
  int gained = 0;
  int lost = 0;
  for (size_t i = 0; i < before.size(); ++i) {
    if (before[i] != after[i]) ++(after[i] ? gained : lost);
  }
  return gained - lost > std::sqrt(gained + lost);
}

/// The judge cannot rate a search that sees further than it does. But more nodes predict the
/// player's moves better only while the player sees what they find. So the nodes double until two
/// doublings in a row gain nothing.
int64_t fit_nodes(std::span<const Decision> decisions, const Predictor& bot,
                  const std::atomic<bool>* stop) {
  // Fewer nodes seldom overrule the policy, so their failure to gain says nothing.
  constexpr int64_t kMinNodes = 4;
  const std::vector<const Decision*> sample =
      sample_of(decisions, kMaxSearchedPositions, kOpeningPlies);
  GrowingSearches searches(sample, bot);
  int64_t best = 1;
  std::vector<bool> to_beat(sample.size());
  for (size_t i = 0; i < sample.size(); ++i) to_beat[i] = sample[i]->matches();
  for (int64_t nodes = kMinNodes;
       nodes <= std::min(4 * std::max(best, kMinNodes), HumanLevel::kMaxNodes); nodes *= 2) {
    std::vector<bool> matches = searches.matches_at(nodes, stop);
    if (!has_more_matches(to_beat, matches)) continue;
    best = nodes;
    to_beat = std::move(matches);
  }
  return best;
}

}  // namespace

HumanFit fit_human_level(std::span<const Decision> decisions, const Predictor& bot,
                         const Predictor& judge, const std::atomic<bool>* stop) {
  HumanFit fit = fit_temperature(decisions, judge, stop);
  if (fit.temperature >= kLowTemperature) return fit;
  const int64_t nodes = fit_nodes(decisions, bot, stop);
  if (nodes > 1) fit = {.temperature = kLowTemperature, .nodes = nodes};
  fit.is_too_weak = nodes == 1 || nodes == HumanLevel::kMaxNodes;
  return fit;
}

}  // namespace tabiya::leela
