#include "tabiya/engine/optim/optimizer.h"

#include <algorithm>
#include <cmath>

#include "tabiya/engine/backends/backend.h"
#include "tabiya/engine/ops/transfer.h"
#include "tabiya/engine/tensor/check.h"
#include "tabiya/engine/tensor/views.h"

namespace tabiya {
namespace {

/// A zero slot takes memory only when it is first written, since a saved slot may replace it before
/// then.
Tensor zero_slot(const Tensor& weight) {
  return views::broadcast(Tensor::zeros({}, weight.dtype(), weight.device()), weight.shape());
}

Tensor& writable(Tensor& tensor) {
  if (tensor.defined()) tensor.make_writable();
  return tensor;
}

bool takes(const UpdateRule& rule, const Shape& shape) {
  return std::visit([&](const auto& settings) { return settings.takes(shape); }, rule);
}

}  // namespace

void Optimizer::set_up(const Options& options, const std::vector<std::pair<Path, Tensor>>& params) {
  require(options.max_grad_norm >= 0, "Optimizer: max_grad_norm must not be negative, found {}",
          options.max_grad_norm);
  max_grad_norm_ = options.max_grad_norm;
  std::visit([](const auto& rule) { rule.check(/*weight_decay=*/0); }, options.rule);

  for (const auto& [path, weight] : params) {
    Leaf& leaf = leaves_.emplace_back(Leaf{.name = path.slashed(), .shape = weight.shape()});
    require(weight.dtype() == DType::kF32, "Optimizer: the parameter {} must be f32, found {}",
            leaf.name, weight);
    require_on("Optimizer", params[0].second.device(), weight);
    if (options.leaf_options) leaf.options = options.leaf_options(path);
    if (leaf.options.frozen) continue;
    const std::optional<UpdateRule>& own = leaf.options.rule;
    join_group(own && takes(*own, leaf.shape) ? *own : options.rule, weight);
  }
  count_ = Tensor::zeros({}, DType::kI64, params.empty() ? Device{} : params[0].second.device());
}

/// Gives the last leaf to this rule.
void Optimizer::join_group(const UpdateRule& rule, const Tensor& weight) {
  Leaf& leaf = leaves_.back();
  require(takes(rule, leaf.shape), "Optimizer: {} cannot update {}, which is {}", name_of(rule),
          leaf.name, weight);
  std::visit([&](const auto& settings) { settings.check(leaf.options.weight_decay); }, rule);
  while (leaf.slots.size() < slots_of(rule).size()) leaf.slots.push_back(zero_slot(weight));
  const float factor = leaf.options.rate_factor;
  require(std::isfinite(factor) && factor > 0,
          "Optimizer: the rate_factor of {} must be positive, found {}", leaf.name, factor);
  auto group = std::ranges::find_if(groups_, [&](const Group& known) {
    return known.rule == rule && known.rate_factor == factor;
  });
  if (group == groups_.end()) group = groups_.insert(group, Group{rule, factor});
  group->leaves.push_back(leaves_.size() - 1);
}

void Optimizer::require_fit(const char* tree, size_t index, const Tensor& tensor) const {
  const Leaf& leaf = leaves_[index];
  require(tensor.shape() == leaf.shape && tensor.dtype() == DType::kF32,
          "Optimizer: {} of the {} must be f32{}, found {}", leaf.name, tree, leaf.shape, tensor);
}

GradientSummary Optimizer::sum_gradients(const std::vector<Tensor>& params,
                                         std::span<GradientBuffer> buffers,
                                         const Tensor& loss_scale) const {
  const Device device = count_.device();
  if (loss_scale.defined()) require_form("Optimizer", "loss_scale", loss_scale, {}, DType::kF32);
  require_on("Optimizer", device, loss_scale);
  require(params.size() == leaves_.size(), "Optimizer: expected {} parameters, found {}",
          leaves_.size(), params.size());
  require(!buffers.empty(), "Optimizer: there must be at least one gradient buffer");
  for (const GradientBuffer& buffer : buffers) {
    require(std::ranges::equal(buffer.shapes(), leaves_, {}, {}, &Leaf::shape),
            "Optimizer: a gradient buffer was made for other parameters");
  }
  std::vector<kernel::Parameter> parameters(leaves_.size());
  for (size_t i = 0; i < leaves_.size(); ++i) {
    require_fit("parameters", i, params[i]);
    require_on("Optimizer", device, params[i]);
    parameters[i] = {.weight = views::dense(params[i]),
                     .offset = buffers[0].offsets()[i],
                     .frozen = leaves_[i].options.frozen,
                     .l2 = leaves_[i].options.l2};
  }
  std::vector<Tensor> flats;
  for (GradientBuffer& buffer : buffers) flats.push_back(buffer.writable_flat());
  for (const Tensor& flat : flats) require_on("Optimizer", device, flat);

  const Shape per_leaf = {std::ssize(leaves_)};
  GradientSummary summary{.norm = Tensor::empty({}, DType::kF32, device),
                          .clip = Tensor::empty({}, DType::kF32, device),
                          .skipped = Tensor::empty({}, DType::kBool, device),
                          .gradient_squares = Tensor::empty(per_leaf, DType::kF64, device),
                          .weight_squares = Tensor::empty(per_leaf, DType::kF64, device)};
  backend_of(device).run(kernel::SumGradients{.buffers = flats,
                                              .parameters = parameters,
                                              .max_norm = max_grad_norm_,
                                              .gradient_squares = summary.gradient_squares,
                                              .weight_squares = summary.weight_squares,
                                              .norm = summary.norm,
                                              .clip = summary.clip,
                                              .skip = summary.skipped,
                                              .loss_scale = loss_scale});
  return summary;
}

std::vector<RuleLeaf> Optimizer::writable_leaves(const Group& group,
                                                 const std::vector<Tensor*>& params,
                                                 GradientBuffer& sums) {
  const Tensor flat = sums.writable_flat();
  std::vector<RuleLeaf> result;
  for (const size_t i : group.leaves) {
    Leaf& leaf = leaves_[i];
    for (Tensor& slot : leaf.slots) writable(slot);
    const Tensor gradient = flat.view(leaf.shape, row_major_strides(leaf.shape), sums.offsets()[i]);
    result.push_back({writable(*params[i]), gradient, leaf.slots, leaf.options.weight_decay});
  }
  return result;
}

GradientSummary Optimizer::update_leaves(const std::vector<Tensor*>& params,
                                         std::span<GradientBuffer> buffers, float rate,
                                         const std::vector<Tensor*>& averages, float share,
                                         const Tensor& loss_scale) {
  require(std::isfinite(rate), "Optimizer: the learning rate must be finite, found {}", rate);
  require(averages.empty() || averages.size() == leaves_.size(),
          "Optimizer: expected an average of {} leaves, found {}", leaves_.size(), averages.size());
  for (size_t i = 0; i < averages.size(); ++i) {
    require_fit("average", i, *averages[i]);
    require_on("Optimizer", count_.device(), *averages[i]);
  }
  // These handles must be gone before the parameters are made writable.
  GradientSummary summary = [&] {
    std::vector<Tensor> weights;
    weights.reserve(params.size());
    for (const Tensor* weight : params) weights.push_back(*weight);
    return sum_gradients(weights, buffers, loss_scale);
  }();
  writable(count_);

  std::vector<const Group*> fused;
  for (const Group& group : groups_) {
    std::visit(
        [&](const auto& rule) {
          if constexpr (requires(kernel::Update update) { rule.configure(update); }) {
            fused.push_back(&group);
          } else {
            rule.step(writable_leaves(group, params, buffers[0]),
                      {rate * group.rate_factor, summary.clip, summary.skipped, count_});
          }
        },
        group.rule);
  }

  // The last pass of the fused kernel also moves the averages and the count, so there always is
  // one.
  const Group no_leaves = {Sgd{}};
  if (fused.empty()) fused.push_back(&no_leaves);
  for (const Group* group : fused) {
    const bool is_last = group == fused.back();
    std::vector<kernel::Parameter> parameters;
    for (size_t i = 0; i < leaves_.size(); ++i) {
      const bool is_member = std::ranges::binary_search(group->leaves, i);
      if (!is_member && !is_last) continue;
      Leaf& leaf = leaves_[i];
      const auto slot = [&](size_t place) {
        return is_member && place < leaf.slots.size() ? writable(leaf.slots[place]) : Tensor();
      };
      parameters.push_back(
          {.weight = is_member ? writable(*params[i]) : views::dense(*params[i]),
           .offset = buffers[0].offsets()[i],
           .frozen = !is_member,
           .weight_decay = leaf.options.weight_decay,
           .first_moment = slot(0),
           .second_moment = slot(1),
           .average = is_last && !averages.empty() ? writable(*averages[i]) : Tensor()});
    }
    kernel::Update update{
        .average_share = share,
        .gradients = buffers[0].writable_flat(),
        .parameters = parameters,
        .rate = Tensor::full({}, rate * group->rate_factor, DType::kF32, count_.device()),
        .clip = summary.clip,
        .skip = summary.skipped,
        .count = is_last ? count_ : views::copy(count_, DType::kI64)};
    std::visit(
        [&](const auto& rule) {
          if constexpr (requires { rule.configure(update); }) rule.configure(update);
        },
        group->rule);
    backend_of(count_).run(update);
  }
  for (GradientBuffer& buffer : buffers) buffer.clear();
  return summary;
}

OptimizerState Optimizer::state() const {
  OptimizerState state{.count = count_};
  for (const Group& group : groups_) {
    const SlotNames names = slots_of(group.rule);
    for (size_t slot = 0; slot < names.size(); ++slot) {
      NamedTensors& tensors = state.slots[std::string(names[slot])];
      for (const size_t i : group.leaves) tensors[leaves_[i].name] = leaves_[i].slots[slot];
    }
  }
  return state;
}

void Optimizer::restore(const OptimizerState& state) {
  require_form("Optimizer", "the state's count", state.count, {}, DType::kI64);
  // Calls `visit(leaf's index, its slot, the saved tensor or an undefined one)`.
  const auto for_each_slot = [&](const auto& visit) {
    for (const Group& group : groups_) {
      const SlotNames names = slots_of(group.rule);
      for (size_t slot = 0; slot < names.size(); ++slot) {
        const auto saved = state.slots.find(std::string(names[slot]));
        for (const size_t i : group.leaves) {
          const bool is_saved =
              saved != state.slots.end() && saved->second.contains(leaves_[i].name);
          visit(i, leaves_[i].slots[slot], is_saved ? saved->second.at(leaves_[i].name) : Tensor());
        }
      }
    }
  };
  // A state that does not fit changes nothing.
  for_each_slot([&](size_t index, const Tensor&, const Tensor& saved) {
    if (saved.defined()) require_fit("state", index, saved);
  });
  // Slots are moved one by one, so that a GPU never holds two sets.
  for_each_slot([&](size_t, Tensor& slot, const Tensor& saved) {
    slot = saved.defined() ? to_device(saved, slot.device()) : zero_slot(slot);
  });
  count_ = to_device(state.count, count_.device());
}

}  // namespace tabiya
