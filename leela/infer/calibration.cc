#include "tabiya/leela/infer/calibration.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <utility>

#include "tabiya/chess/moves.h"
#include "tabiya/engine/base/threads.h"
#include "tabiya/engine/tensor/random.h"
#include "tabiya/leela/infer/trial_positions.h"
#include "tabiya/leela/model/parameters.h"

namespace tabiya::leela {
namespace {

constexpr int kMaxPlies = 64;
constexpr int kFirstPositions = 8;
/// A large net gets fewer positions, so that it loads quickly, and must pass by a wider margin.
constexpr double kMaxTrialFlops = 1e11;
constexpr int kMinPositionLimit = 16;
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

struct Answer {
  float q = 0;
  std::vector<float> logits;
};

/// Compares plans with f32 on the trial positions, and takes no more of them than a verdict needs.
class Trial {
 public:
  explicit Trial(const Predictor& predictor) : predictor_(predictor) {
    const double flops = static_cast<double>(training_flops_per_position(predictor.model())) / 3;
    while (max_positions_ > kMinPositionLimit && max_positions_ * flops > kMaxTrialFlops)
      max_positions_ /= 2;
  }

  bool passes(const Plan& plan) {
    ChangedChoices changed;
    double value_errors = 0;
    for (int done = 0, count = kFirstPositions;; done = std::exchange(count, 2 * count)) {
      while (std::ssize(inputs_) < count) {
        inputs_.push_back(
            trial_position(static_cast<int>(inputs_.size()), {predictor_.model().input_format}));
      }
      if (std::ssize(exact_) < count)
        std::ranges::move(answers(nullptr, done, count), std::back_inserter(exact_));
      const std::vector<Answer> rounded = answers(&plan, done, count);
      for (int i = done; i < count; ++i) {
        if (!is_finite(exact_[i])) continue;
        if (!is_finite(rounded[i - done])) return false;
        value_errors += std::abs(rounded[i - done].q - exact_[i].q);
        changed.add(exact_[i].logits, rounded[i - done].logits);
      }
      const double share_of_limit =
          std::max(changed.share() / kMaxChangedChoices, value_errors / count / kMaxValueError);
      // The estimate from fewer positions than all may be off by up to about this factor.
      const double doubt = 1 + 8 / std::sqrt(count) - 8 / std::sqrt(kTrialPositions);
      if (count == max_positions_) return share_of_limit * std::sqrt(doubt) <= 1;
      if (share_of_limit * doubt <= 1 || share_of_limit > doubt) return share_of_limit <= 1;
    }
  }

 private:
  static bool is_finite(const Answer& answer) {
    return std::isfinite(std::reduce(answer.logits.begin(), answer.logits.end(), answer.q));
  }

  /// Evaluates the positions [first, last) on all threads. With no plan it is in f32.
  std::vector<Answer> answers(const Plan* plan, int first, int last) const {
    std::vector<Answer> all(last - first);
    parallel_for(last - first, 1, [&](int64_t begin, int64_t end) {
      BatchEvaluator evaluator(predictor_, plan, static_cast<int>(end - begin));
      for (int64_t i = first + begin; i < first + end; ++i)
        evaluator.add(inputs_[i].planes, inputs_[i].indices);
      evaluator.run();
      for (int64_t i = begin; i < end; ++i) {
        const BatchEvaluator::Result result = evaluator.result(static_cast<int>(i - begin));
        all[i] = {result.q, {result.logits.begin(), result.logits.end()}};
      }
    });
    return all;
  }

  const Predictor& predictor_;
  int max_positions_ = kTrialPositions;
  std::vector<NetInput> inputs_;
  std::vector<Answer> exact_;
};

}  // namespace

std::vector<NetInput> self_play_positions(BatchEvaluator& evaluator, InputFormat format,
                                          int count) {
  std::vector<NetInput> inputs;
  RandomStream draws{RandomKey(1)};
  chess::History game;
  while (std::ssize(inputs) < count) {
    if (game.plies() == kMaxPlies || chess::legal_moves(game.current()).empty()) {
      game = chess::History();
    }
    const NetInput& input = inputs.emplace_back(NetInput::of(game, format));
    evaluator.clear();
    evaluator.add(input.planes, input.indices);
    evaluator.run();
    // The greatest logit after Gumbel noise is a sample of the softmax.
    const std::span<const float> logits = evaluator.result(0).logits;
    std::vector<double> scores(logits.begin(), logits.end());
    for (double& score : scores) score -= std::log(-std::log(draws.uniform()));
    game.play(input.moves[std::ranges::max_element(scores) - scores.begin()]);
  }
  return inputs;
}

Plan fastest_accurate_plan(const Predictor& predictor, FunctionRef<Plan(Arithmetic)> make_plan) {
  Trial trial(predictor);
  for (const Arithmetic arithmetic : {Arithmetic::kCoarse, Arithmetic::kFine}) {
    Plan plan = make_plan(arithmetic);
    if (plan.type_name() == "f32" || trial.passes(plan)) return plan;
    if (!plan.is_coarse()) break;
  }
  return make_plan(Arithmetic::kF32);
}

}  // namespace tabiya::leela
