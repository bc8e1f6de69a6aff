#include "tabiya/leela/run/gate.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <ranges>
#include <utility>
#include <valarray>

#include "tabiya/engine/ops/reduce.h"
#include "tabiya/leela/checkpoint/folder.h"
#include "tabiya/leela/model/losses.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/model/training_pass.h"
#include "tabiya/leela/netfile/net_problems.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/run/changes.h"
#include "tabiya/leela/run/resume.h"
#include "tabiya/leela/util/shell.h"

namespace tabiya::leela {
namespace {

constexpr int64_t kChunkPositions = 32;
constexpr int64_t kRandomPositions = 8;
/// A loss is suspect once it is this many times an untrained net's.
constexpr double kSuspectRatio = 2;
/// A loss has blown up once it is this many times both an untrained net's and the last good one's.
constexpr double kBlownUpRatio = 3;
/// A lower loss has not blown up. With small batches, a young value head swings by several nats.
constexpr double kMinBlownUpLoss = 10;
/// No sound net scores this many times an untrained net's loss, whatever the positions.
constexpr double kBeyondDoubtRatio = 100;

/// The mean of each trained loss term, unweighted.
using Losses = std::valarray<double>;

/// NaN is within no limit.
bool is_within(const Losses& losses, const Losses& limits) {
  return std::ranges::equal(losses, limits, std::less_equal());
}

Losses larger_of(Losses losses, const Losses& others) {
  for (size_t i = 0; i < losses.size(); ++i) losses[i] = std::max(losses[i], others[i]);
  return losses;
}

/// A blow-up often shows in under 1% of the positions, such as those with a promotion, so the gate
/// takes as many as it can score in about a second.
int64_t max_positions_for(const ModelSpec& model, Device device) {
  constexpr int64_t kMaxPositions = 1024;
  const int64_t training_flops =
      device.kind == Device::Kind::kCpu ? 150'000'000'000 : 10'000'000'000'000;
  return std::clamp(training_flops / training_flops_per_position(model), kChunkPositions,
                    kMaxPositions);
}

/// Returns the approximate loss of an untrained head.
double untrained_loss(const HeadLossSpec& term) {
  constexpr double kTypicalLegalMoves = 32;
  switch (term.kind) {
    case HeadLossSpec::Kind::kPolicy:
      return std::log(term.mask_illegal_moves ? kTypicalLegalMoves : double{kMoves});
    case HeadLossSpec::Kind::kValue:
    case HeadLossSpec::Kind::kValueError:
      return 1;
    case HeadLossSpec::Kind::kMovesLeft:
      return 2;
    case HeadLossSpec::Kind::kValueCategorical:
      break;
  }
  return 4;
}

/// Scores any weights of the config's model on one set of positions, in f32.
class Probe {
 public:
  /// Takes the first `count` positions of the batches, or random positions if there are none.
  Probe(const Config& config, const std::deque<Batch>& batches, int64_t count)
      : model_(config.model), is_random_(batches.empty()) {
    model_.compute_dtype = DType::kF32;
    if (TowerSpec* tower = model_.tower()) tower->virtual_batch_size = 0;
    for (HeadLossSpec term : config.training.losses.heads) {
      if (std::exchange(term.weight, 1) != 0) terms_.push_back(std::move(term));
    }
    if (is_random_) add(synthetic_batch(kRandomPositions, 0), kRandomPositions);
    for (const Batch& batch : batches) add(batch, std::min(batch.size(), count - positions_));
  }

  bool is_random() const { return is_random_; }
  const std::string& key(size_t term) const { return terms_[term].key; }

  Losses untrained() const {
    Losses losses(terms_.size());
    std::ranges::transform(terms_, std::begin(losses), untrained_loss);
    return losses;
  }
  /// The highest losses of good weights. Random positions show only what is beyond doubt.
  Losses good_limits(const Losses& untrained) const {
    return is_random_ ? limits_beyond_doubt(untrained) : Losses(kSuspectRatio * untrained);
  }
  static Losses limits_beyond_doubt(Losses untrained) {
    if (untrained.size() > 0) untrained = kBeyondDoubtRatio * untrained.sum();
    return untrained;
  }

  /// The losses as lc0 would play the weights.
  Losses losses(const NamedTensors& parameters, Device device = {}) const {
    return mean_losses(parameters, device, /*as_in_training=*/false);
  }
  /// The losses as training sees them. They differ only in a tower, whose batch norms then use the
  /// positions' own statistics in place of the moving ones.
  Losses training_losses(const NamedTensors& parameters, Device device = {}) const {
    return mean_losses(parameters, device, /*as_in_training=*/true);
  }

 private:
  void add(const Batch& batch, int64_t count) {
    for (int64_t begin = 0; begin < count; begin += kChunkPositions)
      chunks_.push_back(batch.slice(begin, std::min(begin + kChunkPositions, count)));
    positions_ += count;
  }

  Losses mean_losses(const NamedTensors& parameters, Device device, bool as_in_training) const {
    const Network network = Network::from(model_, parameters, device);
    Losses sums(terms_.size());
    for (const Batch& chunk : chunks_) {
      const Batch batch = chunk.on(device);
      TrainingPass pass(/*dropout_rate=*/0, /*dropout_seed=*/0, /*first_position=*/0);
      const Outputs outputs =
          network(batch, Network::Keep::kHeads, as_in_training ? &pass : nullptr);
      const PositionLosses losses = position_losses(terms_, outputs, batch);
      for (size_t i = 0; i < terms_.size(); ++i)
        sums[i] += sum(losses.terms.at(key(i))).item<double>();
    }
    return sums / static_cast<double>(positions_);
  }

  ModelSpec model_;
  bool is_random_;
  std::vector<HeadLossSpec> terms_;
  std::vector<Batch> chunks_;
  int64_t positions_ = 0;
};

/// What sound weights score on a probe.
struct Reference {
  Losses untrained;
  Losses losses;  ///< Those of the last good checkpoint, or else of the first weights.
  std::optional<int64_t> step;  ///< That checkpoint's.
};

/// Nothing if the checkpoint is not good, is of another model, or cannot be read.
std::optional<Losses> checkpoint_losses(const Config& config, const Probe& probe, int64_t step) {
  const std::string& folder = config.training.checkpoint_path;
  const std::optional<Checkpoint> header = peek_checkpoint(folder, step);
  if (!header || header->health != Health::kGood) return std::nullopt;
  try {
    const Checkpoint saved = load_checkpoint(folder, step, CheckpointParts::kParameters);
    if (!model_changes(config, saved).empty()) return std::nullopt;
    return probe.losses(saved.state.parameters);
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// It runs on the CPU, since a GPU may have no room for a second set of weights.
Reference reference_before(const Config& config, const Probe& probe, int64_t step) {
  const Losses untrained =
      larger_of(probe.untrained(), probe.training_losses(initial_parameters(config.model, 0)));
  const std::vector<int64_t> steps = survey_folder(config.training.checkpoint_path).steps;
  for (const int64_t earlier : steps | std::views::reverse) {
    if (earlier >= step) continue;
    // A checkpoint may count as good only because nothing has judged it.
    const std::optional<Losses> losses = checkpoint_losses(config, probe, earlier);
    if (losses && is_within(*losses, Probe::limits_beyond_doubt(untrained)))
      return {untrained, *losses, earlier};
  }
  try {
    RunListener silent;
    return {untrained, probe.losses(first_parameters(config, 0, silent))};
  } catch (const Error&) {
    return {untrained, untrained};  // The file of the first weights is gone.
  }
}

/// The term that is highest against its limit.
size_t worst_term(const Losses& losses, const Losses& limits) {
  size_t worst = 0;
  for (size_t i = 0; i < losses.size(); ++i) {
    if (std::isnan(losses[i]) || losses[i] / limits[i] > losses[worst] / limits[worst]) worst = i;
  }
  return worst;
}

DivergenceGate::Verdict judge_weights(const Config& config, const Probe& probe,
                                      const NamedTensors& weights, int64_t step, Device device) {
  const Losses losses = probe.losses(weights, device);
  if (is_within(losses, probe.good_limits(probe.untrained()))) return {};
  const Reference reference = reference_before(config, probe, step);
  const Losses good_limits = probe.good_limits(reference.untrained);
  if (is_within(losses, good_limits)) return {};

  const Losses expected = larger_of(reference.untrained, reference.losses);
  const Losses blown_up_limits =
      larger_of(kBlownUpRatio * expected, Losses(kMinBlownUpLoss, losses.size()));
  const Losses& limits = probe.is_random() ? good_limits : blown_up_limits;
  const bool has_blown_up = !is_within(losses, limits);
  const bool statistics_lag = has_blown_up && config.model.tower() != nullptr &&
                              is_within(losses, Probe::limits_beyond_doubt(expected)) &&
                              is_within(probe.training_losses(weights, device), blown_up_limits);
  const size_t worst = worst_term(losses, has_blown_up ? limits : good_limits);
  return {.health = statistics_lag ? Health::kLagging
                    : has_blown_up ? Health::kDiverged
                                   : Health::kSuspect,
          .term = probe.key(worst),
          .loss = losses[worst],
          .expected_loss = reference.losses[worst],
          .last_good_step = reference.step};
}

bool exports_average(const ExportSpec& exports) {
  return exports.use_swa || exports.outputs_swa || !exports.swa_destinations.empty();
}

bool is_written_as_net(const Config& config, const std::filesystem::path& file) {
  return !is_safetensors(file) && fits_net_format(config.model);
}

void refuse_unplayable(const Config& config) {
  if (config.unplayable.empty()) return;
  throw Error(
      fmt::format("{}\n  or, to play only on other backends, set export {{ allow_unplayable: true "
                  "}}, as with --set export.allow_unplayable=true",
                  fmt::join(config.unplayable, "\n")));
}

}  // namespace

DivergenceGate::DivergenceGate(const Config& config, Device device, std::string config_flags)
    : config_(config),
      device_(device),
      config_flags_(std::move(config_flags)),
      max_positions_(max_positions_for(config.model, device)) {}

void DivergenceGate::step_finished(bool was_skipped) {
  Batch batch = std::move(started_.front());
  started_.pop_front();
  if (was_skipped) return;
  unjudged_positions_ += batch.size();
  recent_positions_ += batch.size();
  recent_.push_front(std::move(batch));
  for (; recent_positions_ - recent_.back().size() >= max_positions_; recent_.pop_back())
    recent_positions_ -= recent_.back().size();
}

DivergenceGate::Verdict DivergenceGate::judge(const TrainingState& state, Health recorded) {
  if (verdict_ && unjudged_positions_ == 0) return *verdict_;
  const Health before = verdict_ ? verdict_->health : recorded;
  // While all is well, frequent saves cost less than the steps between them.
  const int64_t count = before == Health::kGood
                            ? std::clamp(2 * unjudged_positions_, kChunkPositions, max_positions_)
                            : max_positions_;
  const Probe probe(config_, recent_, count);
  Verdict verdict = judge_weights(config_, probe, state.parameters, state.step, device_);
  if (exports_average(config_.exports) && state.average_count > 0 && !state.average.empty()) {
    const Verdict average = judge_weights(config_, probe, state.average, state.step, device_);
    if (average.health > verdict.health) verdict = average;
  }
  // A few positions may miss a blow-up, so they cannot clear weights that were found diverged.
  const bool can_clear =
      before == Health::kDiverged ? recent_positions_ >= max_positions_ : !recent_.empty();
  if (!can_clear && verdict.health < before) {
    verdict = {.health = before};
    if (before == Health::kDiverged)
      verdict.last_good_step = reference_before(config_, probe, state.step).step;
  }
  unjudged_positions_ = 0;
  return verdict_.emplace(std::move(verdict));
}

std::string DivergenceGate::evidence(const Verdict& verdict) const {
  if (!std::isfinite(verdict.loss)) return ": their loss is not finite";
  if (recent_.empty() || verdict.term.empty()) return {};
  return fmt::format(": their {} loss is {:.4g}, against {:.4g} for {}", verdict.term, verdict.loss,
                     verdict.expected_loss,
                     verdict.last_good_step ? fmt::format("step {}", *verdict.last_good_step)
                                            : "the first weights");
}

Error DivergenceGate::refusal(int64_t step, const Verdict& verdict) const {
  if (verdict.health == Health::kLagging) {
    return Error(
        fmt::format("{}: the weights of step {} are neither exported nor uploaded, since their "
                    "batch-norm statistics lag behind them{}",
                    config_.training.checkpoint_path, step, evidence(verdict)),
        "train on until the statistics catch up, or lower the learning rate");
  }
  return Error(
      fmt::format(
          "{}: the weights of step {} have diverged, so they are neither exported nor uploaded{}",
          config_.training.checkpoint_path, step, evidence(verdict)),
      "lower the learning rate or check the data, and " + command_to(verdict.last_good_step));
}

std::string DivergenceGate::warning(int64_t step, const Verdict& verdict) const {
  if (verdict.health == Health::kLagging) return refusal(step, verdict).what();
  return fmt::format("the weights of step {} {}{}", step,
                     verdict.health == Health::kDiverged
                         ? "have diverged, and the run stops at its next export unless they recover"
                         : "do much worse than a net that knows nothing",
                     evidence(verdict));
}

std::string DivergenceGate::way_back(int64_t step) const {
  return command_to(reference_before(config_, Probe(config_, recent_, kChunkPositions), step).step);
}

std::string DivergenceGate::command_to(std::optional<int64_t> last_good_step) const {
  const std::string config = "--config " + shell_word(config_.source);
  if (!last_good_step) {
    return fmt::format(
        "start again, as no earlier checkpoint is good, with `tabiya init {}{} --overwrite`",
        config, config_flags_);
  }
  return fmt::format(
      "go back to the last good checkpoint with `tabiya train {0}{1} --from-step {2} --until {2}`",
      config, config_flags_, *last_good_step);
}

bool writes_nets(const Config& config) {
  const auto is_net = [&](const std::string& file) { return is_written_as_net(config, file); };
  return std::ranges::any_of(config.exports.all_destinations(), is_net) ||
         (config.exports.upload && fits_net_format(config.model));
}

void require_playable(const Config& config, const std::filesystem::path& file) {
  if (is_written_as_net(config, file)) refuse_unplayable(config);
}

void require_playable(const Config& config) {
  if (writes_nets(config)) refuse_unplayable(config);
}

void require_exportable(const Config& config, const std::string& config_flags, const Net& net,
                        const std::filesystem::path& file) {
  require_playable(config, file);
  const auto header = peek_checkpoint(config.training.checkpoint_path, net.step);
  DivergenceGate gate(config, Device{}, config_flags);
  const DivergenceGate::Verdict verdict = gate.judge(
      {.step = net.step, .parameters = net.parameters}, header ? header->health : Health::kGood);
  if (!verdict.allows_export()) throw gate.refusal(net.step, verdict);
}

}  // namespace tabiya::leela
