#pragma once

#include <string>
#include <vector>

#include "tabiya/engine/base/function_ref.h"
#include "tabiya/leela/config/config.h"
#include "tabiya/leela/metrics/other_outputs.h"
#include "tabiya/leela/metrics/record_formats.h"
#include "tabiya/leela/netfile/net_file.h"
#include "tabiya/leela/run/listener.h"

namespace tabiya::leela {

/// The TensorFlow trainer's reports, tests and validations, for a config that asks for them.
class Reports {
 public:
  using State = FunctionRef<TrainingState()>;
  /// By the name of their TensorBoard run.
  using Records = std::map<std::string, MetricRecord>;

  Reports(const Config& config, Device device, const OtherOutputs& outputs, RunListener& listener);

  /// Of all the runs that it may write to.
  std::vector<std::string> names() const;

  /// Call it once, before the first step.
  Records begin(const TrainingState& state);
  /// For a step that was not skipped. `state` is that after it.
  Records after(const StepEvent& event, State state);

  /// For a net's header.
  const NetFigures& figures() const { return figures_; }

 private:
  bool has_output(const char* alias) const;
  bool is_due(int64_t period, int64_t step, int64_t step_in_epoch) const;
  MetricRecord report(const StepEvent& event, const NamedTensors& parameters);
  void test(int64_t step, const TrainingState& state, Records& records);
  void validate(int64_t step, const TrainingState& state, Records& records);
  /// Runs `measure`, and turns its failure into a warning. False unless it has measured something.
  bool attempt(const std::string& alias, FunctionRef<int64_t()> measure);

  const Config& config_;
  const ReportsSpec& spec_;
  Device device_;
  const OtherOutputs& outputs_;
  RunListener& listener_;
  Scores since_report_;
  NamedTensors before_step_;  ///< Only if that step ends in a report.
  NetFigures figures_;
  std::vector<std::string> warned_of_;
};

}  // namespace tabiya::leela
