#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "tabiya/engine/base/function_ref.h"
#include "tabiya/leela/config/config.h"
#include "tabiya/leela/run/metrics/metric_log.h"
#include "tabiya/leela/run/metrics/strength.h"
#include "tabiya/leela/run/reports.h"
#include "tabiya/leela/run/run.h"
#include "tabiya/leela/run/validation.h"

namespace tabiya::leela {

/// The folder that has a subfolder for each of the config's metrics.
std::filesystem::path metrics_folder(const Config& config);

/// Records a config's metrics as its run goes. Once it is made, what fails is a warning.
class MetricsRecorder {
 public:
  /// Throws an Error if a batch file or a net cannot be read, or the folder cannot be written.
  MetricsRecorder(const Config& config, const RunOptions& options, RunOutputs& outputs,
                  RunListener& listener);

  /// For a run that goes on from `step`: later records move to `trash/` in its folder.
  void set_aside_after(int64_t step);

  /// Call it before the first step of each start and of each epoch.
  void begin(const TrainingState& state);
  bool wants_accuracies(int64_t step, int64_t step_in_epoch) const;
  /// Call it for a step that was not skipped. `state` gives the state after it.
  void record(const StepEvent& event, FunctionRef<TrainingState()> state);

  /// As Validation::measure_samples().
  void validate(const TrainingState& state);
  const Validation& validation() const { return validation_; }

  /// For a stop: writes the records that wait in memory, or warns that they are lost.
  void flush();

  std::vector<std::filesystem::path> files() const;
  /// Returns the metrics for the header of a net that is exported now.
  std::optional<NetFigures> figures() const;

 private:
  /// A metric that Validation does not measure.
  struct Metric {
    MetricSpec spec;
    std::optional<StrengthMetric> strength;
    // These are totals since its last record.
    int64_t positions = 0;
    double seconds = 0;
    double data_wait_seconds = 0;
  };

  bool is_due(const MetricSpec& spec, int64_t step, int64_t step_in_epoch) const;
  std::optional<Scalars> measure(const Metric& metric, const StepEvent& event,
                                 FunctionRef<TrainingState()> state);
  void write(const std::string& name, const MetricRecord& record);
  void write(const Validation::Records& records);

  const Config& config_;
  const RunOptions& options_;
  RunListener& listener_;
  std::vector<Metric> metrics_;
  std::optional<Reports> reports_;
  Validation validation_;
  std::map<std::string, MetricLog> logs_;  ///< Keyed by the name of the curve.
  std::set<std::string> failing_logs_;
};

}  // namespace tabiya::leela
