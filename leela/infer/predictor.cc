#include "tabiya/leela/infer/predictor.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "tabiya/engine/base/threads.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/leela/infer/calibration.h"
#include "tabiya/leela/model/shards.h"

namespace tabiya::leela {
namespace {

ModelSpec computed_in(ModelSpec model, const PredictorOptions& options) {
  model.compute_dtype = options.dtype;
  if (options.precision == Precision::kAuto) {
    // f16 has three more bits than bf16. A CPU's plan starts from f32.
    const bool has_f16 = multiplies_natively(options.device, DType::kF16);
    model.compute_dtype = has_f16 ? DType::kF16 : DType::kF32;
  }
  return model;
}

std::optional<GpuBudget> checked_budget(const ModelSpec& model, Device device) {
  std::optional<GpuBudget> budget = GpuBudget::on(device, model, /*copies=*/1);
  if (budget) budget->require_room(1);
  return budget;
}

/// Keeps the first head of one kind if that kind is wanted, and no other.
template <class Spec>
void keep_first(bool is_wanted, std::vector<Spec>& specs) {
  specs.resize(std::min<size_t>(specs.size(), is_wanted ? 1 : 0));
}

template <class Head>
void keep_first(bool is_wanted, Dict<Head>& heads) {
  heads = is_wanted && !heads.empty() ? Dict<Head>{*heads.begin()} : Dict<Head>();
}

Network prepared(Network network, const WantedHeads& wanted) {
  ModelSpec& model = network.spec;
  keep_first(wanted.policy, model.policy_heads);
  keep_first(wanted.value, model.value_heads);
  keep_first(wanted.moves_left, model.movesleft_heads);
  if (auto* heads = std::get_if<NamedHeads>(&network.heads)) {
    keep_first(wanted.policy, heads->policy);
    keep_first(wanted.value, heads->value);
    keep_first(wanted.moves_left, heads->movesleft);
    if (heads->policy.empty()) heads->shared_policy_tokens.reset();
    if (!heads->value.empty()) {
      ValueHead& head = heads->value.at(model.value_heads.front().name);
      head.error.reset();
      head.categorical.reset();
    }
  }
  network.fold_batch_norms();
  return network;
}

Prediction prediction_of(const Outputs& outputs) {
  Prediction prediction;
  for (const auto& [name, logits] : outputs.policy) prediction.policy = logits;
  for (const auto& [name, plies] : outputs.movesleft) prediction.moves_left = plies;
  for (const auto& [name, value] : outputs.value) {
    prediction.wdl = value.wdl;
    prediction.score = value.score;
  }
  return prediction;
}

Plan plan_of(const Network& network, Arithmetic arithmetic) {
  const CompactPositions planes = {.plane_masks = Tensor::zeros({1, kPlanes}, DType::kI64),
                                   .plane_values = Tensor::zeros({1, kPlanes})};
  const auto outputs = [&] {
    const Prediction all = prediction_of(network({planes, Tensor::zeros({1, kValueRows, 3})}));
    return std::vector{all.policy, all.wdl, all.score, all.moves_left};
  };
  return {{planes.plane_masks, planes.plane_values}, outputs, arithmetic};
}

}  // namespace

struct Predictor::LazyPlan {
  std::once_flag once;
  std::optional<Plan> plan;
};

Predictor::Predictor(const ModelSpec& model, const NamedTensors& parameters,
                     const PredictorOptions& options)
    : budget_(checked_budget(computed_in(model, options), options.device)),
      network_(prepared(Network::from(computed_in(model, options), parameters, options.device),
                        options.heads)),
      weight_bytes_(count_parameters(parameters) * size_of(DType::kF32)),
      precision_(options.precision) {
  if (options.device != Device{} || network_.spec.compute_dtype != DType::kF32) return;
  plan_ = std::make_shared<LazyPlan>();
  if (precision_ == Precision::kAuto) plan();
}

const Plan* Predictor::plan() const {
  if (!plan_) return nullptr;
  std::call_once(plan_->once, [&] {
    const auto make = [&](Arithmetic arithmetic) { return plan_of(network_, arithmetic); };
    plan_->plan = precision_ == Precision::kAuto ? fastest_accurate_plan(*this, make)
                                                 : make(Arithmetic::kF32);
  });
  return &*plan_->plan;
}

std::string_view Predictor::arithmetic() const {
  return plan() != nullptr ? plan()->type_name() : name_of(model().compute_dtype);
}

Prediction Predictor::predict(const Batch& batch) const {
  const ShardPlan plan = budget_ ? ShardPlan::in_turn(batch.size(), budget_->max_positions())
                                 : ShardPlan(batch.size(), team_size(),
                                             {.weight_bytes = weight_bytes_,
                                              .activations = model().compute_dtype,
                                              .with_gradient = false});
  std::vector<std::vector<Tensor>> by_shard(plan.shards());
  Prediction first;
  plan.run(batch, [&](int /*worker*/, int64_t index, const Batch& shard) {
    const Prediction prediction = prediction_of(network_(shard.on(network_.device())));
    by_shard[index] = flatten(prediction);
    if (index == 0) first = prediction;
  });
  if (plan.shards() == 1) return first;

  size_t output = 0;
  for_each_leaf(first, [&](Tensor& whole) {
    std::vector<Tensor> pieces;
    pieces.reserve(by_shard.size());
    for (const std::vector<Tensor>& outputs : by_shard) pieces.push_back(outputs[output]);
    whole = concat(pieces, 0);
    ++output;
  });
  return first;
}

}  // namespace tabiya::leela
