#include "tabiya/leela/infer/calibration.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tabiya/chess/moves.h"
#include "tabiya/engine/tensor/random.h"

namespace tabiya::leela {
namespace {

constexpr int kMaxPlies = 64;
constexpr int kTrialPositions = 128;
/// These leave a margin for the error of the estimates.
constexpr double kMaxChangedChoices = 0.007;
constexpr double kMaxValueError = 0.0025;
/// The moves of a position whose logits are compared.
constexpr size_t kTopMoves = 3;

/// Estimates the share of positions whose first choice an evaluator changes. Too few change to be
/// counted on a small sample. But a choice changes where the error of the gap between the two best
/// logits passes that gap, which has the chance E|error| / 2 times the density of gaps near 0. The
/// gaps are about exponential, so that density is ln 2 over their median.
class ChangedChoices {
 public:
  void add(std::span<const float> exact, std::span<const float> rounded) {
    if (exact.size() < kTopMoves) return;
    std::vector<size_t> order(exact.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](size_t move) { return exact[move]; });
    const auto error = [&](size_t rank) { return rounded[order[rank]] - exact[order[rank]]; };
    for (size_t rank = 1; rank < kTopMoves; ++rank) errors_ += std::abs(error(rank) - error(0));
    gaps_.push_back(exact[order[0]] - exact[order[1]]);
  }

  double share() {
    if (errors_ == 0) return 0;
    std::ranges::sort(gaps_);
    const double mean_error = errors_ / static_cast<double>(gaps_.size() * (kTopMoves - 1));
    return mean_error / 2 * std::log(2.0) / gaps_[gaps_.size() / 2];
  }

 private:
  double errors_ = 0;
  std::vector<float> gaps_;
};

bool is_finite(const BatchEvaluator::Result& result) {
  return std::isfinite(std::reduce(result.logits.begin(), result.logits.end(), result.q));
}

/// Calls `visit` with each position and its result.
void play(BatchEvaluator& evaluator, InputFormat format, int count,
          FunctionRef<void(const NetInput&, const BatchEvaluator::Result&)> visit) {
  RandomStream draws{RandomKey(1)};
  chess::History game;
  for (int played = 0; played < count; ++played) {
    if (game.plies() == kMaxPlies || chess::legal_moves(game.current()).empty()) {
      game = chess::History();
    }
    const NetInput input = NetInput::of(game, format);
    evaluator.clear();
    evaluator.add(input.planes, input.indices);
    evaluator.run();
    const BatchEvaluator::Result result = evaluator.result(0);
    visit(input, result);
    // The greatest logit after Gumbel noise is a sample of the softmax.
    std::vector<double> scores(result.logits.begin(), result.logits.end());
    for (double& score : scores) score -= std::log(-std::log(draws.uniform()));
    game.play(input.moves[std::ranges::max_element(scores) - scores.begin()]);
  }
}

}  // namespace

std::vector<NetInput> self_play_positions(BatchEvaluator& evaluator, InputFormat format,
                                          int count) {
  std::vector<NetInput> inputs;
  play(evaluator, format, count,
       [&](const NetInput& input, const auto&) { inputs.push_back(input); });
  return inputs;
}

Plan fastest_accurate_plan(const Predictor& predictor, FunctionRef<Plan(Arithmetic)> make_plan) {
  Plan coarse = make_plan(Arithmetic::kCoarse);
  if (!coarse.is_coarse()) return coarse;
  Plan fine = make_plan(Arithmetic::kFine);
  BatchEvaluator reference(predictor, &fine, 1);
  BatchEvaluator trial(predictor, &coarse, 1);
  ChangedChoices changed;
  double value_error = 0;
  play(reference, {predictor.model().input_format}, kTrialPositions,
       [&](const NetInput& input, const BatchEvaluator::Result& exact) {
         trial.clear();
         trial.add(input.planes, input.indices);
         trial.run();
         const BatchEvaluator::Result rounded = trial.result(0);
         value_error += std::abs(rounded.q - exact.q) / kTrialPositions;
         if (is_finite(exact)) changed.add(exact.logits, rounded.logits);
       });
  const bool passes = changed.share() <= kMaxChangedChoices && value_error <= kMaxValueError;
  return passes ? std::move(coarse) : std::move(fine);
}

}  // namespace tabiya::leela
