#include "tabiya/leela/run/recorder.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/run/metrics/measures.h"
#include "tabiya/leela/run/run_outputs.h"
#include "tabiya/leela/util/folders.h"

namespace tabiya::leela {

namespace fs = std::filesystem;
using Source = MetricSpec::Source;

fs::path metrics_folder(const Config& config) {
  // Validation has curves even if the config asks for no metrics.
  return config.metrics.folder.empty() ? fs::path(config.training.checkpoint_path) / "metrics"
                                       : fs::path(config.metrics.folder);
}

MetricsRecorder::MetricsRecorder(const Config& config, const RunOptions& options,
                                 RunOutputs& outputs, RunListener& listener)
    : config_(config),
      options_(options),
      listener_(listener),
      validation_(config, options, listener) {
  std::vector<std::string> names = validation_.curves();
  if (config.metrics.reports) names.push_back(reports_.emplace(config).curve());
  for (const MetricSpec& spec : config.metrics.metrics) {
    if (spec.source == Source::kBatchFile || spec.source == Source::kLoaderOutput) continue;
    metrics_.push_back({spec, StrengthMetric::open(spec)});
    names.push_back(spec.name);
  }
  const fs::path folder = metrics_folder(config);
  for (const std::string& name : names) {
    logs_.try_emplace(name, folder / name);
    outputs.claim_metrics(folder / name);
  }
}

void MetricsRecorder::set_aside_after(int64_t step) {
  const fs::path aside =
      unused_subfolder(fs::path(config_.training.checkpoint_path) / "trash/metrics");
  bool moved_some = false;
  for (auto& [name, log] : logs_) {
    const int64_t last_kept = step == 0 && validation_.starts_at_step_0(name) ? -1 : step;
    moved_some = log.cut_after(last_kept, aside / name) || moved_some;
  }
  if (moved_some)
    listener_.notice(fmt::format("moved the metrics after step {} to {}", step, aside.string()));
}

void MetricsRecorder::begin(const TrainingState& state) {
  if (reports_) reports_->begin(state);
  write(validation_.begin(state));
}

void MetricsRecorder::validate(const TrainingState& state) {
  write(validation_.measure_samples(state));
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
  if (const auto report = reports_ ? reports_->after(event, state) : std::nullopt)
    write(reports_->curve(), *report);
  write(validation_.after(event, state));
}

void MetricsRecorder::write(const Validation::Records& records) {
  for (const auto& [name, record] : records) write(name, record);
}

void MetricsRecorder::write(const std::string& name, const MetricRecord& record) {
  try {
    logs_.at(name).append(record.step, record.values, record.histograms);
    failing_logs_.erase(name);
  } catch (const Error& error) {
    if (failing_logs_.insert(name).second)
      listener_.warning(std::string("metrics are kept in memory for now: ") + error.what());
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
  if (!reports_) return std::nullopt;
  return NetFigures{.rate = reports_->rate(), .test = validation_.test_figures()};
}

bool MetricsRecorder::is_due(const MetricSpec& spec, int64_t step, int64_t step_in_epoch) const {
  return MeasureSchedule::of(spec).is_due(config_, step, step_in_epoch);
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
  try {
    return metric.strength->measure({config_.model, weights}, options_.device, options_.stop);
  } catch (const Error& error) {
    listener_.warning(fmt::format("the metric {} is skipped: {}", spec.name, error.what()));
    return std::nullopt;
  }
}

}  // namespace tabiya::leela
