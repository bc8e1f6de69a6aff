#include "tabiya/leela/train/trainer.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <stdexcept>
#include <utility>

#include "tabiya/engine/ops/transfer.h"
#include "tabiya/engine/optim/loss_scale.h"
#include "tabiya/leela/model/compute_type.h"
#include "tabiya/leela/train/corrections.h"
#include "tabiya/leela/train/objective.h"
#include "tabiya/leela/train/teacher.h"

namespace tabiya::leela {
namespace {

/// Everything that the host reads back from a step.
struct StepMetrics {
  std::vector<ShardSums> shards;
  GradientSummary summary;
  LossScale scale;  ///< The loss scale for the next step.

  static void children(auto& self, auto&& visit) {
    visit("shards", self.shards);
    visit("summary", self.summary);
    visit("scale", self.scale);
  }
};

std::optional<GpuBudget> budget_for(const ModelSpec& model, const TrainingSpec& training,
                                    const TrainingState& state, Device device) {
  const int averages = training.swa || !state.average.empty() ? 1 : 0;
  std::optional<GpuBudget> budget =
      GpuBudget::on(device, model, 2 + training.optimizer.copies() + averages);
  if (budget) budget->require_room(1);
  return budget;
}

Optimizer make_optimizer(const OptimizerSpec& spec, const Penalties& penalties,
                         const Network& network) {
  const std::set<std::string> statistics = network.statistics();
  const auto leaf_options = [&](const Path& leaf) {
    const std::string path = leaf.slashed();
    LeafOptions options{.frozen = statistics.contains(path) || spec.frozen.selects(path),
                        .weight_decay = spec.decayed.selects(path) ? spec.weight_decay : 0,
                        .l2 = penalties.factor(path)};
    for (const RuleGroupSpec& group : spec.groups) {
      if (!options.rule && group.selector.selects(path)) options.rule = group.rule;
    }
    const auto rated = std::ranges::find_if(
        spec.rate_groups, [&](const RateGroupSpec& group) { return group.selector.selects(path); });
    if (rated != spec.rate_groups.end()) options.rate_factor = rated->factor;
    return options;
  };
  return {{.rule = spec.rule, .max_grad_norm = spec.max_grad_norm, .leaf_options = leaf_options},
          network};
}

/// The weight with which the k-th step of an epoch, from 1, enters the average. An epoch that ends
/// within a period counts for the part that it covers.
double averaging_weight(const SwaSpec& swa, int64_t step, int64_t k, bool ends_epoch) {
  if (swa.counts_from_step_0) return step % swa.period_steps == 0 ? 1 : 0;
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
  return multiplies_natively(device, wanted) || uses_integer_matmuls(wanted, device) ? wanted
                                                                                     : DType::kF32;
}

struct Trainer::Parts {
  /// An update whose outcome the host has not read.
  struct Unfinished {
    float rate;
    bool ends_epoch;
    double averaging_weight;
    std::function<StepMetrics()> read_metrics;
  };

  TrainingSpec spec;
  std::optional<GpuBudget> budget;
  Network network;
  Penalties penalties;
  Optimizer optimizer;
  BatchGradient gradient;
  bool clamps_gate;
  std::optional<Lookahead> lookahead;
  std::optional<Teacher> teacher;
  std::optional<Network> average;
  /// The numbers as of the last finished step, without the tensors. They keep the loss scale while
  /// the run trains in a type other than f16.
  TrainingState counters;
  LossScale scale;  ///< It is undefined unless training in f16.
  std::optional<Unfinished> unfinished;
  distributed::AllReduce* ranks = nullptr;
  RandomKey dropout_key{0};

  Parts(const ModelSpec& model, const TrainingSpec& training, TrainingState state, Device device)
      : spec(training),
        budget(budget_for(model, training, state, device)),
        network(Network::from(model, state.parameters, device)),
        penalties(model, training.losses.l2),
        optimizer(make_optimizer(training.optimizer, penalties, network)),
        gradient(training.losses.heads, budget),
        clamps_gate(needs_gate_clamp(network, training.optimizer.frozen)) {
    if (training.optimizer.lookahead)
      lookahead.emplace(network, training.optimizer.frozen, state.slots[kLookaheadSlot]);
    if (training.teacher) teacher.emplace(*training.teacher, model, device);
    optimizer.restore({.count = Tensor::from<int64_t>({state.step - state.optimizer_lag}, {}),
                       .slots = std::move(state.slots)});
    // An existing average is kept while SWA is turned off.
    if (!state.average.empty()) {
      average = Network::from(model, state.average, device);
    } else if (training.swa) {
      average = network;
    }
    if (state.average.empty()) state.average_count = 0;
    if (training.aligns_epochs) state.step_in_epoch = state.step % training.steps_per_epoch;
    if (model.compute_dtype == DType::kF16) {
      if (training.loss_scale > 0) state.loss_scale = training.loss_scale;
      if (state.loss_scale == 0) state.loss_scale = LossScale::kInitialFactor;
      scale = LossScale::create(state.loss_scale, state.loss_scale_steps, device);
    }
    counters = std::move(state);
    TrainingState::children(counters,
                            [](const auto& /*name*/, NamedTensors& part) { part.clear(); });
  }
};

Trainer::Trainer(const ModelSpec& model, const TrainingSpec& training, TrainingState state,
                 Device device)
    : parts_(std::make_unique<Parts>(model, training, std::move(state), device)) {}
Trainer::Trainer(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

void Trainer::sum_with(distributed::AllReduce* ranks) { parts_->ranks = ranks; }
void Trainer::set_schedule(const RateSchedule& schedule) { parts_->spec.schedule = schedule; }
void Trainer::seed_dropout(uint64_t seed) {
  parts_->dropout_key = RandomKey(seed).split("dropout");
}

void Trainer::step_ahead(const Batch& batch, const StepOptions& options,
                         FunctionRef<void(const StepResult&)> on_previous) {
  Parts& p = *parts_;
  if (p.budget) p.budget->require_room(batch.size());
  const int64_t step = p.counters.step + (p.unfinished ? 1 : 0);
  std::vector<ShardSums> shards = p.gradient.compute(
      p.network, p.teacher ? p.teacher->teach(batch) : batch, p.scale.factor,
      p.dropout_key.split(step).bits(), options.with_accuracies, options.rank_slice);
  if (p.unfinished) on_previous(finish());

  if (p.ranks != nullptr) shards = {p.gradient.sum_over(*p.ranks, p.spec.all_reduce_dtype, shards)};
  const bool ends_epoch = p.counters.step_in_epoch + 1 >= p.spec.steps_per_epoch;
  const double weight = p.spec.swa ? averaging_weight(*p.spec.swa, p.counters.step + 1,
                                                      p.counters.step_in_epoch + 1, ends_epoch)
                                   : 0;
  Averaging averaging;
  if (weight > 0)
    averaging = {&*p.average, static_cast<float>(weight / (p.counters.average_count + weight))};
  const float rate = p.spec.schedule.at(p.counters.step - p.counters.schedule_lag);
  p.gradient.swap_statistics(p.network);  // The average must see the new statistics.
  GradientSummary summary =
      p.optimizer.update(p.network, p.gradient.buffers(), rate, averaging, p.scale.factor);
  p.gradient.settle_statistics(p.network, summary.skipped);
  if (p.lookahead)
    p.lookahead->after_update(p.counters.step - p.counters.optimizer_lag + 1, p.network, averaging,
                              summary.skipped);
  if (p.clamps_gate) clamp_gate(p.network, averaging, summary.skipped);
  if (p.scale.factor.defined() && p.spec.loss_scale == 0) p.scale = p.scale.after(summary.skipped);
  p.unfinished = {rate, ends_epoch, weight,
                  read_later(StepMetrics{std::move(shards), std::move(summary), p.scale})};
}

StepResult Trainer::finish() {
  Parts& p = *parts_;
  if (!p.unfinished) throw std::logic_error("Trainer: finish() needs step_ahead()");
  const auto [rate, ends_epoch, weight, read_metrics] = *std::exchange(p.unfinished, std::nullopt);
  const auto [shards, summary, scale] = read_metrics();

  StepResult result{
      .scores = mean_scores(shards, p.penalties.values(summary.weight_squares.to_vector<double>())),
      .rate = rate,
      .gradient_norm = summary.norm.item<double>(),
      .skipped = summary.skipped.item<bool>(),
      .clamped_heads = clamped_heads(p.spec.losses, shards)};
  if (scale.factor.defined()) {
    const double before = std::exchange(p.counters.loss_scale, scale.factor.item<double>());
    p.counters.loss_scale_steps = scale.good_steps.item<int64_t>();
    result.overflowed = p.counters.loss_scale < before && std::isfinite(result.scores.loss);
  }
  if (result.skipped) {
    result.first_bad_parameter = first_not_finite(p.network, summary);
    return result;
  }
  result.ended_epoch = ends_epoch;
  ++p.counters.step;
  p.counters.step_in_epoch = ends_epoch ? 0 : p.counters.step_in_epoch + 1;
  if (weight > 0) {
    p.counters.average_count =
        std::min(p.counters.average_count + weight, static_cast<double>(p.spec.swa->num_averages));
  }
  return result;
}

StepResult Trainer::step(const Batch& batch) {
  step_ahead(batch);
  return finish();
}

std::optional<StepResult> Trainer::step_ahead(const Batch& batch) {
  std::optional<StepResult> previous;
  step_ahead(batch, {}, [&](const StepResult& result) { previous = result; });
  return previous;
}

bool Trainer::has_unfinished_step() const { return parts_->unfinished.has_value(); }
int64_t Trainer::step_count() const { return parts_->counters.step; }
int64_t Trainer::step_in_epoch() const { return parts_->counters.step_in_epoch; }

TrainingState Trainer::state() const {
  if (parts_->unfinished) throw std::logic_error("Trainer: state() needs finish()");
  TrainingState state = parts_->counters;
  state.parameters = named_leaves(parts_->network);
  state.average = named_leaves(parts_->average);
  state.slots = parts_->optimizer.state().slots;
  if (parts_->lookahead) state.slots[kLookaheadSlot] = parts_->lookahead->slow_weights();
  return state;
}

}  // namespace tabiya::leela
