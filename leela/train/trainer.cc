#include "tabiya/leela/train/trainer.h"

#include <algorithm>
#include <cmath>

#include "tabiya/leela/train/objective.h"

namespace tabiya::leela {
namespace {

Optimizer make_optimizer(const OptimizerSpec& spec, const Penalties& penalties,
                         const Network& network) {
  const auto leaf_options = [&](const Path& leaf) {
    const std::string path = leaf.slashed();
    return LeafOptions{.frozen = spec.frozen.selects(path),
                       .weight_decay = spec.decayed.selects(path) ? spec.weight_decay : 0,
                       .l2 = penalties.factor(path)};
  };
  return {{.rule = spec.rule, .max_grad_norm = spec.max_grad_norm, .leaf_options = leaf_options},
          network};
}

/// The weight with which the k-th step of an epoch, from 1, enters the average. An epoch that ends
/// within a period counts for the part that it covers.
double averaging_weight(const SwaSpec& swa, int64_t k, bool ends_epoch) {
  const int64_t rest = k % swa.period_steps;
  if (rest == 0) return 1;
  return ends_epoch ? static_cast<double>(rest) / static_cast<double>(swa.period_steps) : 0;
}

std::string first_not_finite(const Network& network, const GradientSummary& summary) {
  const auto leaves = flatten_with_paths(network);
  // A bad weight spoils nearly every gradient, so it is the better clue.
  for (const Tensor& squares : {summary.weight_squares, summary.gradient_squares}) {
    const std::vector<double> values = squares.to_vector<double>();
    const auto bad = std::ranges::find_if(values, [](double x) { return !std::isfinite(x); });
    if (bad != values.end()) return leaves[bad - values.begin()].first.slashed();
  }
  return {};
}

std::vector<std::string> clamped_heads(const LossSpec& losses,
                                       const std::vector<ShardSums>& shards) {
  std::vector<std::string> heads;
  for (const HeadLossSpec& term : losses.heads) {
    if (term.kind != HeadLossSpec::Kind::kMovesLeft || term.weight == 0) continue;
    const bool clamped = std::ranges::all_of(shards, [&](const ShardSums& shard) {
      return shard.movesleft.at(term.head).item<float>() == 0;
    });
    if (clamped && std::ranges::count(heads, term.head) == 0) heads.push_back(term.head);
  }
  return heads;
}

}  // namespace

DType effective_dtype(DType wanted, Device device) {
  return multiplies_natively(device, wanted) ? wanted : DType::kF32;
}

struct Trainer::Parts {
  TrainingSpec spec;
  Network network;
  Penalties penalties;
  Optimizer optimizer;
  BatchGradient gradient;
  std::optional<Network> average;
  double average_count;
  int64_t step;
  int64_t step_in_epoch;

  Parts(const ModelSpec& model, const TrainingSpec& training, TrainingState state)
      : spec(training),
        network(Network::from(model, state.parameters)),
        penalties(model, training.losses.l2),
        optimizer(make_optimizer(training.optimizer, penalties, network)),
        gradient(training.losses.heads),
        average_count(state.average.empty() ? 0 : state.average_count),
        step(state.step),
        step_in_epoch(state.step_in_epoch) {
    optimizer.restore({.count = Tensor::from<int64_t>({step}, {}),
                       .first_moment = std::move(state.first_moment),
                       .second_moment = std::move(state.second_moment)});
    // An average outlasts a spell with SWA turned off.
    if (!state.average.empty()) {
      average = Network::from(model, state.average);
    } else if (training.swa) {
      average = network;
    }
  }
};

Trainer::Trainer(const ModelSpec& model, const TrainingSpec& training, TrainingState state)
    : parts_(std::make_unique<Parts>(model, training, std::move(state))) {}
Trainer::Trainer(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

StepResult Trainer::step(const Batch& batch) {
  Parts& p = *parts_;
  const std::vector<ShardSums> shards = p.gradient.compute(p.network, batch);

  const bool ends_epoch = p.step_in_epoch + 1 >= p.spec.steps_per_epoch;
  const double weight =
      p.spec.swa ? averaging_weight(*p.spec.swa, p.step_in_epoch + 1, ends_epoch) : 0;
  Optimizer::Averaging<Network> averaging;
  if (weight > 0)
    averaging = {&*p.average, static_cast<float>(weight / (p.average_count + weight))};
  const float rate = p.spec.schedule.at(p.step);
  const GradientSummary summary =
      p.optimizer.update(p.network, p.gradient.buffers(), rate, averaging);

  StepResult result{
      .scores = mean_scores(shards, p.penalties.values(summary.weight_squares.to_vector<double>())),
      .rate = rate,
      .gradient_norm = summary.norm.item<double>(),
      .skipped = summary.skipped.item<bool>(),
      .clamped_heads = clamped_heads(p.spec.losses, shards)};
  if (result.skipped) {
    result.first_bad_parameter = first_not_finite(p.network, summary);
    return result;
  }
  result.ended_epoch = ends_epoch;
  ++p.step;
  p.step_in_epoch = ends_epoch ? 0 : p.step_in_epoch + 1;
  if (weight > 0) {
    p.average_count =
        std::min(p.average_count + weight, static_cast<double>(p.spec.swa->num_averages));
  }
  return result;
}

int64_t Trainer::step_count() const { return parts_->step; }
int64_t Trainer::step_in_epoch() const { return parts_->step_in_epoch; }

TrainingState Trainer::state() const {
  OptimizerState optimizer = parts_->optimizer.state();
  return {.step = parts_->step,
          .step_in_epoch = parts_->step_in_epoch,
          .parameters = named_leaves(parts_->network),
          .first_moment = std::move(optimizer.first_moment),
          .second_moment = std::move(optimizer.second_moment),
          .average = named_leaves(parts_->average),
          .average_count = parts_->average_count};
}

}  // namespace tabiya::leela
