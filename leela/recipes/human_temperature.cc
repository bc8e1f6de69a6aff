#include "tabiya/leela/recipes/human_temperature.h"

#include <algorithm>
#include <cmath>

#include "tabiya/chess/ending.h"
#include "tabiya/leela/play/human.h"
#include "tabiya/leela/records/batch_source.h"

namespace tabiya::leela {
namespace {

/// Rarer moves are hardly ever drawn once the temperature is below 1.
constexpr double kMinProbability = 0.02;
constexpr size_t kMaxPositions = 5000;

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

}  // namespace

HumanTemperature fit_human_temperature(std::span<const Decision> decisions, const Predictor& judge,
                                       const std::atomic<bool>* stop) {
  HumanTemperature fit = {kDefaultHumanTemperature};
  if (judge.model().value_heads.empty()) return fit;
  std::vector<JudgedPosition> positions;
  double players_loss = 0;
  const size_t count = std::min(decisions.size(), kMaxPositions);
  for (size_t i = 0; i < count; ++i) {
    if (stop != nullptr && *stop) throw Interrupted();
    const Decision& decision = decisions[i * decisions.size() / count];
    if (!std::isfinite(decision.evaluation.policy[0].p)) return fit;
    players_loss += positions.emplace_back(decision, judge).players_loss;
  }
  if (!(players_loss > 0)) return fit;

  // This is the most probable temperature. The prior keeps a few games from moving it far.
  constexpr double kPriorDeviation = 0.25;
  constexpr double kDeviationOfAMove = 1.7;  // As a multiple of the player's mean loss.
  const double deviation = kDeviationOfAMove / std::sqrt(static_cast<double>(count));
  double lowest = HUGE_VAL;
  for (int hundredths = 10; hundredths <= 120; hundredths += 2) {
    const double temperature = hundredths / 100.0;
    double ratio = 0;
    for (const JudgedPosition& position : positions)
      ratio += position.bots_loss(temperature) / players_loss;
    const double cost = std::pow((ratio - 1) / deviation, 2) +
                        std::pow((temperature - kDefaultHumanTemperature) / kPriorDeviation, 2);
    if (cost >= lowest) continue;
    lowest = cost;
    fit = {temperature, ratio, temperature < 0.3};
  }
  return fit;
}

}  // namespace tabiya::leela
