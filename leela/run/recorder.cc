#include "tabiya/leela/run/recorder.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/io/folders.h"
#include "tabiya/leela/metrics/measures.h"
#include "tabiya/leela/play/match.h"
#include "tabiya/leela/train/batch_file.h"

namespace tabiya::leela {

namespace fs = std::filesystem;
using Source = MetricSpec::Source;

MetricsRecorder::MetricsRecorder(const Config& config, const RunOptions& options,
                                 RunListener& listener)
    : config_(config), options_(options), listener_(listener) {
  std::vector<std::string> names;
  if (config.metrics.reports)
    names = reports_.emplace(config, options.device, options.other_outputs, listener).names();
  for (const MetricSpec& spec : config.metrics.metrics) {
    Metric& metric = metrics_.emplace_back(Metric{spec});
    if (spec.source == Source::kBatchFile) metric.file = load_batch_file(spec.input);
    if (spec.source == Source::kMatch) metric.opponent = load_player(spec.input, spec.by_value).net;
    names.push_back(spec.name);
  }
  for (const std::string& name : names)
    logs_.try_emplace(name, fs::path(config.metrics.folder) / name);
}

void MetricsRecorder::set_aside_after(int64_t step) {
  const fs::path aside =
      unused_subfolder(fs::path(config_.training.checkpoint_path) / "trash/metrics");
  bool moved_some = false;
  for (auto& [name, log] : logs_) moved_some = log.cut_after(step, aside / name) || moved_some;
  if (moved_some)
    listener_.notice(fmt::format("moved the metrics after step {} to {}", step, aside.string()));
}

void MetricsRecorder::begin(const TrainingState& state) {
  if (!reports_) return;
  for (const auto& [name, record] : reports_->begin(state)) write(name, record);
}

bool MetricsRecorder::wants_accuracies(int64_t step, int64_t step_in_epoch) const {
  return std::ranges::any_of(metrics_, [&](const Metric& metric) {
    return metric.spec.source == Source::kTrainingBatch && is_due(metric.spec, step, step_in_epoch);
  });
}

void MetricsRecorder::record(const StepEvent& event, FunctionRef<TrainingState()> state) {
  for (Metric& metric : metrics_) {
    metric.positions += event.result.scores.positions;
    metric.seconds += event.seconds;
    metric.data_wait_seconds += event.data_wait_seconds;
    if (!is_due(metric.spec, event.step, event.step_in_epoch)) continue;
    const std::optional<Scalars> values = measure(metric, event, state);
    metric.positions = 0;
    metric.seconds = metric.data_wait_seconds = 0;
    if (values) write(metric.spec.name, {.step = event.step, .values = *values});
  }
  if (!reports_) return;
  for (const auto& [name, record] : reports_->after(event, state)) write(name, record);
}

void MetricsRecorder::write(const std::string& name, const MetricRecord& record) {
  try {
    logs_.at(name).append(record.step, record.values, record.histograms);
    troubles_.erase("log " + name);
  } catch (const Error& error) {
    warn("log " + name, std::string("metrics are kept in memory for now: ") + error.what());
  }
  listener_.measured(name, record.step, record.values);
}

void MetricsRecorder::flush() {
  for (auto& [name, log] : logs_) {
    try {
      log.flush();
    } catch (const Error& error) {
      listener_.warning(std::string("the latest metrics are not saved: ") + error.what());
    }
  }
}

std::vector<fs::path> MetricsRecorder::files() const {
  std::vector<fs::path> all;
  for (const auto& [name, log] : logs_) std::ranges::copy(log.files(), std::back_inserter(all));
  return all;
}

std::optional<NetFigures> MetricsRecorder::figures() const {
  return reports_ ? std::optional(reports_->figures()) : std::nullopt;
}

bool MetricsRecorder::is_due(const MetricSpec& spec, int64_t step, int64_t step_in_epoch) const {
  return (spec.after_epoch && step_in_epoch >= config_.training.steps_per_epoch) ||
         (spec.counts_from_step_0 ? step : step_in_epoch) % spec.period == 0;
}

std::optional<Scalars> MetricsRecorder::measure(const Metric& metric, const StepEvent& event,
                                                FunctionRef<TrainingState()> state) {
  const MetricSpec& spec = metric.spec;
  if (spec.source == Source::kTrainingBatch) {
    Scalars values = scalars_of(event.result.scores);
    values["grad_norm"] = event.result.gradient_norm;
    values["lr"] = event.result.rate;
    values["positions_per_s"] = static_cast<double>(metric.positions) / metric.seconds;
    values["data_wait_seconds"] = metric.data_wait_seconds;
    values["data_wait_share"] = metric.data_wait_seconds / metric.seconds;
    return values;
  }
  const TrainingState now = state();
  const NamedTensors& weights = spec.use_swa ? now.average : now.parameters;
  if (spec.source == Source::kWeights) return measure_weights(config_.model, weights);
  if (spec.source == Source::kMatch) return play(metric, weights);
  const std::vector<Batch>& batches =
      spec.source == Source::kBatchFile ? metric.file : batch_of(spec.input, event.step);
  if (batches.empty()) return std::nullopt;
  return measure_losses(config_, weights, batches, options_.device);
}

std::optional<Scalars> MetricsRecorder::play(const Metric& metric,
                                             const NamedTensors& weights) const {
  const MatchScore score = play_match({config_.model, weights}, metric.opponent,
                                      {.games = metric.spec.games,
                                       .by_value = metric.spec.by_value,
                                       .device = options_.device,
                                       .stop = options_.stop});
  if (score.games() < metric.spec.games) return std::nullopt;
  const auto [low, high] = score.interval();
  return Scalars{{"score", score.share()},
                 {"elo", score.elo(score.share())},
                 {"elo_low", score.elo(low)},
                 {"elo_high", score.elo(high)}};
}

const std::vector<Batch>& MetricsRecorder::batch_of(const std::string& alias, int64_t step) {
  Output& output = outputs_[alias];
  if (std::exchange(output.step, step) == step) return output.batch;
  const auto& next = options_.other_outputs.next;
  std::string cause = next ? "it has no games to give" : "the run reads no games";
  try {
    if (std::optional<Batch> batch = next ? next(alias) : std::nullopt) {
      troubles_.erase("output " + alias);
      return output.batch = {*std::move(batch)};
    }
  } catch (const Interrupted&) {
    return output.batch;
  } catch (const Error& error) {
    cause = error.what();
  }
  warn("output " + alias,
       fmt::format("the loader's output \"{}\" has no new batch, so its metrics {}: {}", alias,
                   output.batch.empty() ? "are left out" : "use the last one again", cause));
  return output.batch;
}

void MetricsRecorder::warn(const std::string& topic, const std::string& message) {
  if (troubles_.insert(topic).second) listener_.warning(message);
}

}  // namespace tabiya::leela
