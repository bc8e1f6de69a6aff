#include "tabiya/leela/train/teacher.h"

#include <fmt/core.h>

#include <limits>
#include <numeric>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/expand.h"
#include "tabiya/engine/ops/gather.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/ops/reduce.h"
#include "tabiya/engine/ops/softmax.h"

namespace tabiya::leela {
namespace {

constexpr float kNever = -std::numeric_limits<float>::infinity();

/// Maps logits from the twins' move indices to the batch's, on their device. Illegal moves get 0.
Tensor renumbered(const Tensor& logits, const Batch& twin) {
  const auto& positions = std::get<CompactPositions>(twin.positions);
  std::vector<int32_t> from = positions.moves.to_vector<int32_t>();
  std::vector<int32_t> to = positions.move_probabilities.to_vector<int32_t>();
  for (int64_t i = 0; i < std::ssize(from); ++i) {
    if (from[i] < 0) to[i] = -1;
    if (from[i] >= 0) from[i] += static_cast<int32_t>(i / positions.moves.dim(1) * kMoves);
  }
  const Shape& shape = positions.moves.shape();
  const Tensor legal =
      gather(reshape(logits, {-1}), 0, Tensor::from(from, {shape.size()}, logits.device()));
  return expand_sparse(Tensor::from(to, shape, logits.device()), reshape(legal, shape), kMoves, 0);
}

/// Returns [n, 1]: 0 with 30 men or more on the board, and 1 with 24 or fewer.
Tensor share_past_opening(const Batch& batch) {
  constexpr int64_t kPiecePlanes = 12;
  const Tensor men = sum(sum(slice(batch.tokens(DType::kF32), -1, 0, kPiecePlanes), 2), 1);
  return reshape(minimum(maximum((30 - men) / 6, 0), 1), {-1, 1});
}

}  // namespace

Teacher::Teacher(const TeacherSpec& spec, const ModelSpec& student, Device device)
    : Teacher(spec, student, load_net(spec.net).net, device) {}

Teacher::Teacher(TeacherSpec spec, const ModelSpec& student, const Net& net, Device device)
    : spec_(std::move(spec)),
      device_(device),
      reads_twins_(net.model.input_format != student.input_format),
      predictor_(net.model, net.parameters,
                 {.device = device,
                  .dtype = student.compute_dtype,
                  .heads = {.policy = spec_.teaches_policy(),
                            .value = spec_.value_share > 0,
                            .moves_left = spec_.value_share > 0}}) {
  const bool lacks_policy = spec_.teaches_policy() && net.model.policy_heads.empty();
  if (!lacks_policy && (spec_.value_share == 0 || !net.model.value_heads.empty())) return;
  const char* head = lacks_policy ? "policy" : "value";
  throw Error(fmt::format("{}: the teacher has no {} head", spec_.net, head),
              fmt::format("set training.teacher.{}_share to 0", head));
}

Batch Teacher::teach(const Batch& batch) const {
  if (reads_twins_ && !batch.twin) {
    throw Error(
        fmt::format("{}: the teacher has input format {}, and a batch file only the model's",
                    spec_.net, predictor_.model().input_format),
        "train on games");
  }
  const Prediction outputs = predictor_.predict(reads_twins_ ? *batch.twin : batch);
  Batch taught = batch.on(device_);
  if (spec_.value_share > 0) taught.values = taught_values(taught, outputs);
  if (!spec_.teaches_policy()) return taught;
  const Tensor policy = taught_policy(taught, outputs.policy);
  if (auto* compact = std::get_if<CompactPositions>(&taught.positions)) {
    std::vector<int32_t> all(kMoves);
    std::iota(all.begin(), all.end(), 0);
    compact->moves = contiguous(broadcast_to(Tensor::from(all, {kMoves}, device_), policy.shape()));
    compact->move_probabilities = policy;
  } else {
    std::get<DensePositions>(taught.positions).probabilities = policy;
  }
  return taught;
}

Tensor Teacher::taught_policy(const Batch& batch, const Tensor& logits) const {
  const Tensor stored = batch.probabilities();
  const Tensor legal = less_equal(0, stored);
  const Tensor own =
      softmax(where(legal, reads_twins_ ? renumbered(logits, *batch.twin) : logits, kNever));
  if (!spec_.opening_policy_share)
    return where(legal, stored + spec_.policy_share * (own - stored), stored);
  const float first = *spec_.opening_policy_share;
  const Tensor share = first + (spec_.policy_share - first) * share_past_opening(batch);
  return where(legal, stored + share * (own - stored), stored);
}

Tensor Teacher::taught_values(const Batch& batch, const Prediction& outputs) const {
  const auto column = [](const Tensor& x, int64_t index) { return slice(x, -1, index, index + 1); };
  const auto for_each_row = [&](const Tensor& x) {
    return broadcast_to(reshape(x, {-1, 1, 1}), {batch.size(), kValueRows, 1});
  };
  Tensor q;
  Tensor d;
  if (outputs.score.defined()) {
    // A scalar head predicts no draws, so the draw targets stay, capped by what its score allows.
    q = for_each_row(outputs.score);
    d = minimum(column(batch.values, 1), 1 - abs(q));
  } else {
    const Tensor wdl = softmax(outputs.wdl);
    q = for_each_row(column(wdl, 0) - column(wdl, 2));
    d = for_each_row(column(wdl, 1));
  }
  const Tensor m =
      outputs.moves_left.defined() ? for_each_row(outputs.moves_left) : column(batch.values, 2);
  const Tensor opinion = concat({q, d, m}, 2);
  // What a forfeited game lacks comes from the teacher alone.
  const Tensor result = for_each_row(slice(column(batch.values, 0), 1, 0, 1));
  const Tensor results = concat({result, result, result}, 2);
  const Tensor filled = where(equal(batch.values, batch.values), batch.values, opinion);
  const Tensor stored = where(equal(results, results), batch.values, filled);
  return (1 - spec_.value_share) * stored + spec_.value_share * opinion;
}

}  // namespace tabiya::leela
