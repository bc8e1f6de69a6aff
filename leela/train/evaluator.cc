#include "tabiya/leela/train/evaluator.h"

#include <bit>

#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/ops/reduce.h"
#include "tabiya/engine/ops/transfer.h"
#include "tabiya/engine/optim/optimizer.h"
#include "tabiya/leela/infer/planned_outputs.h"
#include "tabiya/leela/model/shards.h"
#include "tabiya/leela/train/objective.h"

namespace tabiya::leela {
namespace {

std::optional<GpuBudget> evaluation_budget(const ModelSpec& model, const NamedTensors& parameters,
                                           Device device) {
  constexpr int kWeightsAndGradient = 2;
  std::optional<GpuBudget> budget = GpuBudget::on(device, model, kWeightsAndGradient);
  // Weights that are already on the GPU belong to a trainer, which has checked for more room than
  // this needs.
  if (budget && !parameters.empty() && parameters.begin()->second.device() != device) {
    budget->require_room(1);
  }
  return budget;
}

}  // namespace

Evaluator::Evaluator(const ModelSpec& model, const LossSpec& losses, const NamedTensors& parameters,
                     Device device)
    : terms_(losses.heads),
      budget_(evaluation_budget(model, parameters, device)),
      network_(Network::from(model, parameters, device)),
      penalties_(model, losses.l2) {
  if (penalties_.empty()) return;
  std::vector<double> squares;
  for_each_leaf(network_, [&](const Tensor& weight) {
    squares.push_back(sum(square(weight)).item<double>());
  });
  penalty_values_ = penalties_.values(squares);
}

Scores Evaluator::score(const Batch& batch) const {
  return score(batch, [&](const Outputs& outputs, const Batch& shard) {
    return position_hits(terms_, outputs, shard);
  });
}

Scores Evaluator::score(const Batch& batch, Figures figures) const {
  const ShardPlan plan = ShardPlan::of(network_, batch, ShardPlan::Pass::kForward, budget_);
  std::vector<ShardSums> sums(plan.shards());
  plan.run(batch, [&](int, int64_t index, const Batch& positions) {
    const Batch shard = positions.on(network_.device());
    const Outputs outputs =
        predictor_ != nullptr ? planned_outputs(*predictor_, shard) : network_(shard);
    sums[index] = ShardSums(position_losses(terms_, outputs, shard));
    sums[index].hits =
        tree_map([](const Tensor& hits) { return sum(hits); }, figures(outputs, shard));
  });
  return mean_scores(read_later(std::move(sums))(), penalty_values_);
}

NamedTensors Evaluator::outputs(const Batch& batch, Network::Keep keep) const {
  const ShardPlan plan = ShardPlan::of(network_, batch, ShardPlan::Pass::kForward, budget_);
  std::vector<NamedTensors> by_shard(plan.shards());
  plan.run(batch, [&](int, int64_t index, const Batch& positions) {
    const Batch shard = positions.on(network_.device());
    const Outputs outputs = network_(shard, keep);
    NamedTensors& named = by_shard[index] = to_device(named_leaves(outputs), Device{});
    if (terms_.empty() && penalties_.empty()) return;
    const PositionLosses losses = position_losses(terms_, outputs, shard);
    for (const auto& [key, loss] : losses.terms) named["loss/" + key] = to_device(loss, Device{});
    for (const auto& [key, value] : penalty_values_.terms) {
      named["loss/" + key] = Tensor::full({shard.size()}, value);
    }
    named["loss/total"] = to_device(losses.total, Device{}) + penalty_values_.total;
  });

  NamedTensors whole;
  for (const auto& [name, first] : by_shard[0]) {
    std::vector<Tensor> pieces;
    pieces.reserve(by_shard.size());
    for (const NamedTensors& shard : by_shard) pieces.push_back(shard.at(name));
    whole[name] = cast(concat(pieces, 0), DType::kF32);
  }
  return whole;
}

NamedTensors Evaluator::gradients(const Batch& batch) const {
  Tensor loss_scale;
  if (network_.spec.compute_dtype == DType::kF16) {
    // This undoes the mean, so that a large batch's gradients are no smaller than one position's.
    const auto factor = static_cast<double>(std::bit_floor(static_cast<uint64_t>(batch.size())));
    loss_scale = Tensor::full({}, factor, DType::kF32, network_.device());
  }
  BatchGradient gradient(terms_, budget_);
  gradient.compute(network_, batch, loss_scale);
  const auto with_l2 = [&](const Path& path) {
    return LeafOptions{.l2 = penalties_.factor(path.slashed())};
  };
  const Optimizer stateless({.rule = Sgd{}, .leaf_options = with_l2}, network_);
  NamedTensors gradients =
      named_leaves(stateless.take_gradients(network_, gradient.buffers(), loss_scale));
  for (const std::string& path : network_.statistics()) gradients.erase(path);
  return to_device(gradients, Device{});
}

}  // namespace tabiya::leela
