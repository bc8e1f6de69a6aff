#pragma once

#include <optional>
#include <string>

#include "tabiya/engine/base/function_ref.h"
#include "tabiya/leela/config/config.h"
#include "tabiya/leela/run/metrics/measures.h"
#include "tabiya/leela/run/metrics/record_formats.h"
#include "tabiya/leela/train/evaluator.h"
#include "tabiya/leela/train/listener.h"
#include "tabiya/leela/train/scores.h"

namespace tabiya::leela {

// The TensorFlow trainer's tags describe the first loss of each kind.

/// Returns the tags of training steps, except the learning rate and the gradient norm.
Scalars training_tags(const Config& config, const Scores& scores);

/// The evaluator's scores, with all that test_tags() needs among the accuracies.
Scores test_scores(const Config& config, const Evaluator& evaluator, const Batch& batch);
Scalars test_tags(const Config& config, const Scores& scores);

/// The TensorFlow trainer's reports on training, for a config that asks for them.
class Reports {
 public:
  explicit Reports(const Config& config)
      : config_(config), schedule_{config.metrics.reports.value().train_steps} {}

  /// The name of their TensorBoard run.
  std::string curve() const { return config_.name + "-train"; }

  /// Call it once, before the first step.
  void begin(const TrainingState& state);
  /// Call it for a step that was not skipped. `state` gives the state after it.
  std::optional<MetricRecord> after(const StepEvent& event, FunctionRef<TrainingState()> state);

  /// The latest step's learning rate.
  float rate() const { return rate_; }

 private:
  MetricRecord report(const StepEvent& event, const NamedTensors& parameters);

  const Config& config_;
  MeasureSchedule schedule_;
  Scores since_report_;
  NamedTensors before_step_;  ///< The weights before the next step, if that ends in a report.
  float rate_ = 0;
};

}  // namespace tabiya::leela
