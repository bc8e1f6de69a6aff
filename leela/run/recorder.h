#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "tabiya/engine/base/function_ref.h"
#include "tabiya/leela/config/config.h"
#include "tabiya/leela/metrics/metric_log.h"
#include "tabiya/leela/run/reports.h"
#include "tabiya/leela/run/run.h"

namespace tabiya::leela {

/// Records a config's metrics as its run goes. Once it is made, what fails is a warning.
class MetricsRecorder {
 public:
  /// Throws an Error if a batch file or a net cannot be read, or the folder cannot be written.
  MetricsRecorder(const Config& config, const RunOptions& options, RunListener& listener);

  /// For a run that goes on from `step`: later records move to `trash/` in its folder.
  void set_aside_after(int64_t step);

  /// Call it once, before the first step.
  void begin(const TrainingState& state);
  bool wants_accuracies(int64_t step, int64_t step_in_epoch) const;
  /// For a step that was not skipped. `state` is that after it.
  void record(const StepEvent& event, FunctionRef<TrainingState()> state);

  /// For a stop: writes the records that wait in memory, or warns that they are lost.
  void flush();

  std::vector<std::filesystem::path> files() const;
  /// For the header of a net that is exported now.
  std::optional<NetFigures> figures() const;

 private:
  struct Metric {
    MetricSpec spec;
    std::vector<Batch> file;
    Net opponent;
    // Since its last record.
    int64_t positions = 0;
    double seconds = 0;
    double data_wait_seconds = 0;
  };
  /// The latest batch of an output, which the metrics of a step share.
  struct Output {
    int64_t step = -1;
    std::vector<Batch> batch;
  };

  bool is_due(const MetricSpec& spec, int64_t step, int64_t step_in_epoch) const;
  std::optional<Scalars> measure(const Metric& metric, const StepEvent& event,
                                 FunctionRef<TrainingState()> state);
  std::optional<Scalars> play(const Metric& metric, const NamedTensors& weights) const;
  void write(const std::string& name, const MetricRecord& record);
  const std::vector<Batch>& batch_of(const std::string& alias, int64_t step);
  /// Once, until `topic` has gone well again.
  void warn(const std::string& topic, const std::string& message);

  const Config& config_;
  const RunOptions& options_;
  RunListener& listener_;
  std::vector<Metric> metrics_;
  std::optional<Reports> reports_;
  std::map<std::string, MetricLog> logs_;  ///< Of both, by name.
  std::map<std::string, Output> outputs_;
  std::set<std::string> troubles_;
};

}  // namespace tabiya::leela
