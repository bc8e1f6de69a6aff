#include "tabiya/leela/infer/batch_evaluator.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "tabiya/engine/base/threads.h"
#include "tabiya/engine/ops/transfer.h"
#include "tabiya/leela/infer/net_input.h"

namespace tabiya::leela {
namespace {

/// Each of the heads' outputs may be null.
BatchEvaluator::Result result_of(const float* wdl, const float* score, const float* moves_left) {
  BatchEvaluator::Result result;
  if (score != nullptr) result.q = *score;
  if (moves_left != nullptr) result.moves_left = *moves_left;
  if (wdl != nullptr) {
    const float max = std::max({wdl[0], wdl[1], wdl[2]});
    const float win = std::exp(wdl[0] - max), draw = std::exp(wdl[1] - max);
    const float loss = std::exp(wdl[2] - max);
    result.q = (win - loss) / (win + draw + loss);
    result.d = draw / (win + draw + loss);
  }
  return result;
}

}  // namespace

struct BatchEvaluator::State {
  const Predictor* predictor;
  int max_batch_size;
  PlaneRows planes;
  std::optional<Plan::Workspace> workspace;
  std::vector<uint16_t> moves;      ///< Those of all positions.
  std::vector<size_t> move_starts;  ///< Where each position's moves start, and then their end.
  std::vector<float> logits;        ///< Like `moves`.
  std::vector<Result> results;

  std::span<const uint16_t> moves_of(int64_t i) const {
    return std::span(moves).subspan(move_starts[i], move_starts[i + 1] - move_starts[i]);
  }

  /// Takes the positions in the fewest groups that the workspace holds, of near-equal sizes.
  void run_plan() {
    const bool has_policy = !predictor->model().policy_heads.empty();
    const auto size = static_cast<int>(planes.size());
    int groups = (size - 1) / workspace->max_items() + 1;
    for (int first = 0; first < size; --groups) {
      const int count = (size - first) / groups;
      for (int i = 0; i < count; ++i) {
        const int64_t row = (first + i) * kPlanes;
        std::memcpy(workspace->input(kMasksInput, i), &planes.masks[row],
                    kPlanes * sizeof(int64_t));
        std::memcpy(workspace->input(kValuesInput, i), &planes.values[row],
                    kPlanes * sizeof(float));
      }
      workspace->run(count);
      for (int i = 0; i < count; ++i, ++first) {
        if (has_policy) workspace->select(i, moves_of(first), logits.data() + move_starts[first]);
        results[first] =
            result_of(workspace->output(kWdlOutput, i), workspace->output(kScoreOutput, i),
                      workspace->output(kMovesLeftOutput, i));
      }
    }
  }

  void run_predictor() {
    const SingleThreaded alone;
    const Prediction out = to_device(predictor->predict(planes.batch()), Device{});
    for (int64_t i = 0; i < planes.size(); ++i) {
      const auto row = [&](const Tensor& x) {
        return x.defined() ? &x.values<float>()[i * x.dim(1)] : nullptr;
      };
      if (const float* policy = row(out.policy)) {
        std::ranges::transform(moves_of(i), logits.data() + move_starts[i],
                               [&](uint16_t index) { return policy[index]; });
      }
      results[i] = result_of(row(out.wdl), row(out.score), row(out.moves_left));
    }
  }
};

BatchEvaluator::BatchEvaluator(const Predictor& predictor, int max_batch_size)
    : BatchEvaluator(predictor, predictor.plan(), max_batch_size) {}

BatchEvaluator::BatchEvaluator(const Predictor& predictor, const Plan* plan, int max_batch_size)
    : state_(std::make_unique<State>(
          State{&predictor, max_batch_size,
                PlaneRows({predictor.model().input_format}, max_batch_size)})) {
  State& s = *state_;
  if (plan != nullptr) s.workspace.emplace(*plan);
  s.moves.reserve(static_cast<size_t>(max_batch_size) * kMaxMoves);
  s.logits.reserve(s.moves.capacity());
  s.move_starts.reserve(max_batch_size + 1);
  s.results.reserve(max_batch_size);
  clear();
}

BatchEvaluator::BatchEvaluator(BatchEvaluator&&) noexcept = default;
BatchEvaluator& BatchEvaluator::operator=(BatchEvaluator&&) noexcept = default;
BatchEvaluator::~BatchEvaluator() = default;

int BatchEvaluator::size() const { return static_cast<int>(state_->planes.size()); }
int BatchEvaluator::max_batch_size() const { return state_->max_batch_size; }

int BatchEvaluator::add(const InputPlanes& planes, std::span<const uint16_t> moves) {
  State& s = *state_;
  s.planes.add(planes);
  s.moves.insert(s.moves.end(), moves.begin(), moves.end());
  s.move_starts.push_back(s.moves.size());
  return size() - 1;
}

void BatchEvaluator::run() {
  if (size() == 0) return;
  State& s = *state_;
  s.logits.resize(s.moves.size());
  s.results.resize(size());
  s.workspace ? s.run_plan() : s.run_predictor();
}

BatchEvaluator::Result BatchEvaluator::result(int index) const {
  const State& s = *state_;
  Result result = s.results[index];
  result.logits = std::span(s.logits).subspan(s.move_starts[index], s.moves_of(index).size());
  return result;
}

void BatchEvaluator::clear() {
  state_->planes.clear();
  state_->moves.clear();
  state_->move_starts.assign(1, 0);
}

}  // namespace tabiya::leela
