#pragma once

// When metrics are measured, and their values, keyed by tag.

#include <cstdint>
#include <vector>

#include "tabiya/leela/config/config.h"
#include "tabiya/leela/train/scores.h"
#include "tabiya/leela/train/trainer.h"

namespace tabiya::leela {

/// The steps after which something is measured.
struct MeasureSchedule {
  int64_t period = 0;              ///< In steps. With 0, only the ends of epochs count.
  bool counts_from_step_0 = true;  ///< Otherwise the period counts from the epoch's start.
  bool after_epoch = true;

  static MeasureSchedule of(const MetricSpec& metric) {
    return {metric.period, metric.counts_from_step_0, metric.after_epoch};
  }

  bool is_due(const Config& config, int64_t step, int64_t step_in_epoch) const {
    return (after_epoch && step_in_epoch >= config.training.steps_per_epoch) ||
           (period > 0 && (counts_from_step_0 ? step : step_in_epoch) % period == 0);
  }
};

/// `loss`, `unweighted_losses/<key>` and `accuracies/<key>`.
Scalars scalars_of(const Scores& scores);
/// Returns the same tags, as means over the batches.
Scalars measure_losses(const Config& config, const NamedTensors& parameters,
                       const std::vector<Batch>& batches, Device device);

/// The root mean square of each group of weights.
Scalars measure_weights(const ModelSpec& model, const NamedTensors& parameters);

}  // namespace tabiya::leela
