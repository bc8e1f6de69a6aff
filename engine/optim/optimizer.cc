#include "tabiya/engine/optim/optimizer.h"

#include <cmath>

#include "tabiya/engine/backends/backend.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/transfer.h"
#include "tabiya/engine/optim/muon.h"
#include "tabiya/engine/tensor/check.h"
#include "tabiya/engine/tensor/views.h"

namespace tabiya {
namespace {

void require_decay_rate(std::string_view name, float value) {
  require(value >= 0 && value < 1, "Optimizer: {} must be in [0, 1), found {}", name, value);
}

/// Takes its memory only when it is first written, since a saved moment may replace it before then.
Tensor zero_moment(const Tensor& weight) {
  return views::broadcast(Tensor::zeros({}, weight.dtype(), weight.device()), weight.shape());
}

Tensor& writable(Tensor& tensor) {
  if (tensor.defined()) tensor.make_writable();
  return tensor;
}

}  // namespace

void Optimizer::set_up(const Options& options, const std::vector<std::pair<Path, Tensor>>& params) {
  const auto* nadam = std::get_if<NAdam>(&rule_);
  if (nadam != nullptr) {
    require_decay_rate("beta1", nadam->beta1);
    require_decay_rate("beta2", nadam->beta2);
    require(nadam->epsilon >= 0, "Optimizer: epsilon must not be negative, found {}",
            nadam->epsilon);
  } else {
    require_decay_rate("momentum", std::get<Sgd>(rule_).momentum);
  }
  require(options.max_grad_norm >= 0, "Optimizer: max_grad_norm must not be negative, found {}",
          options.max_grad_norm);
  max_grad_norm_ = options.max_grad_norm;
  muon_ = options.muon;
  require_decay_rate("Muon's momentum", muon_.momentum);
  const bool has_momentum = nadam != nullptr || std::get<Sgd>(rule_).momentum != 0;

  for (const auto& [path, weight] : params) {
    Leaf leaf{.name = path.slashed(), .shape = weight.shape()};
    require(weight.dtype() == DType::kF32, "Optimizer: the parameter {} must be f32, found {}",
            leaf.name, weight);
    require_on("Optimizer", params[0].second.device(), weight);
    if (options.leaf_options) leaf.options = options.leaf_options(path);
    require(nadam != nullptr || leaf.options.weight_decay == 0,
            "Optimizer: Sgd takes no weight_decay, found one for {}; use l2", leaf.name);
    require(nadam != nullptr || !leaf.options.muon, "Optimizer: Muon needs NAdam, found Sgd for {}",
            leaf.name);
    if (leaf.options.frozen || weight.rank() < 2 || weight.size() == 0) leaf.options.muon = false;
    if (!leaf.options.frozen && has_momentum) leaf.first_moment = zero_moment(weight);
    if (!leaf.options.frozen && nadam != nullptr && !leaf.options.muon)
      leaf.second_moment = zero_moment(weight);
    leaves_.push_back(std::move(leaf));
  }
  count_ = Tensor::zeros({}, DType::kI64, params.empty() ? Device{} : params[0].second.device());
}

void Optimizer::require_fit(const char* tree, size_t index, const Tensor& tensor) const {
  const Leaf& leaf = leaves_[index];
  require(tensor.shape() == leaf.shape && tensor.dtype() == DType::kF32,
          "Optimizer: {} of the {} must be f32{}, found {}", leaf.name, tree, leaf.shape, tensor);
}

GradientSummary Optimizer::first_sweep(const std::vector<Tensor>& params,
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

void Optimizer::take_muon_steps(const std::vector<Tensor*>& params, GradientBuffer& sums,
                                float rate, const GradientSummary& summary) {
  std::vector<MuonLeaf> matrices;
  Tensor flat;
  for (size_t i = 0; i < leaves_.size(); ++i) {
    Leaf& leaf = leaves_[i];
    if (!leaf.options.muon) continue;
    const int64_t offset = sums.offsets()[i];
    if (!flat.defined()) flat = sums.writable_flat();
    matrices.push_back({writable(*params[i]), writable(leaf.first_moment),
                        views::slice(flat, 0, offset, offset + leaf.shape.size()),
                        leaf.options.weight_decay});
  }
  if (!matrices.empty()) muon_steps(muon_, matrices, rate, summary);
}

GradientSummary Optimizer::both_sweeps(const std::vector<Tensor*>& params,
                                       std::span<GradientBuffer> buffers, float rate,
                                       const std::vector<Tensor*>& averages, float share,
                                       const Tensor& loss_scale) {
  require(std::isfinite(rate), "Optimizer: the rate must be finite, found {}", rate);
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
    return first_sweep(weights, buffers, loss_scale);
  }();
  take_muon_steps(params, buffers[0], rate, summary);

  std::vector<kernel::Parameter> parameters(leaves_.size());
  for (size_t i = 0; i < leaves_.size(); ++i) {
    Leaf& leaf = leaves_[i];
    const bool is_done = leaf.options.frozen || leaf.options.muon;
    parameters[i] = {.weight = is_done ? views::dense(*params[i]) : writable(*params[i]),
                     .offset = buffers[0].offsets()[i],
                     .frozen = is_done,
                     .weight_decay = leaf.options.weight_decay,
                     .first_moment = is_done ? Tensor() : writable(leaf.first_moment),
                     .second_moment = writable(leaf.second_moment),
                     .average = averages.empty() ? Tensor() : writable(*averages[i])};
  }
  kernel::Update update{.average_share = share,
                        .gradients = buffers[0].writable_flat(),
                        .parameters = parameters,
                        .rate = Tensor::full({}, rate, DType::kF32, count_.device()),
                        .clip = summary.clip,
                        .skip = summary.skipped,
                        .count = writable(count_)};
  if (const auto* nadam = std::get_if<NAdam>(&rule_)) {
    update.rule = kernel::Update::Rule::kNAdam;
    update.beta1 = nadam->beta1;
    update.beta2 = nadam->beta2;
    update.epsilon = nadam->epsilon;
  } else {
    update.rule = kernel::Update::Rule::kSgd;
    update.beta1 = std::get<Sgd>(rule_).momentum;
    update.nesterov = std::get<Sgd>(rule_).nesterov;
    if (std::get<Sgd>(rule_).rate_in_momentum) {
      update.clip = update.clip * update.rate;
      update.rate = Tensor::full({}, 1, DType::kF32, count_.device());
    }
  }
  backend_of(count_).run(update);
  for (GradientBuffer& buffer : buffers) buffer.clear();
  return summary;
}

OptimizerState Optimizer::state() const {
  OptimizerState state{.count = count_};
  for (const Leaf& leaf : leaves_) {
    if (leaf.first_moment.defined()) state.first_moment[leaf.name] = leaf.first_moment;
    if (leaf.second_moment.defined()) state.second_moment[leaf.name] = leaf.second_moment;
  }
  return state;
}

void Optimizer::restore(const OptimizerState& state) {
  require_form("Optimizer", "the state's count", state.count, {}, DType::kI64);
  const auto for_each_moment = [&](const auto& visit) {
    const auto saved = [](const NamedTensors& moments, const Leaf& leaf) {
      const auto found = moments.find(leaf.name);
      return found != moments.end() ? found->second : Tensor();
    };
    for (size_t i = 0; i < leaves_.size(); ++i) {
      Leaf& leaf = leaves_[i];
      if (leaf.first_moment.defined()) visit(i, leaf.first_moment, saved(state.first_moment, leaf));
      if (leaf.second_moment.defined()) {
        visit(i, leaf.second_moment, saved(state.second_moment, leaf));
      }
    }
  };
  // A state that does not fit changes nothing.
  for_each_moment([&](size_t index, const Tensor&, const Tensor& saved) {
    if (saved.defined()) require_fit("state", index, saved);
  });
  // One by one, so that a GPU never holds two sets.
  for_each_moment([&](size_t, Tensor& moment, const Tensor& saved) {
    moment = saved.defined() ? to_device(saved, moment.device()) : zero_moment(moment);
  });
  count_ = to_device(state.count, count_.device());
}

}  // namespace tabiya
