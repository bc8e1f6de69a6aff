#pragma once

#include <functional>
#include <vector>

#include "tabiya/leela/config/config.h"
#include "tabiya/leela/records/batch.h"

namespace tabiya::leela {

struct TimingOptions {
  Device device;
  uint64_t seed = 0;
  double warm_up_seconds = 0;  ///< The first step is never timed, since it also allocates.
  double seconds = 0;
  size_t min_steps = 1;
  /// A skipped step leaves out the update, so its time is too good. This makes it an Error.
  bool refuses_skipped_steps = false;
  std::function<void()> after_warm_up;
};

struct StepTimes {
  double first_step = 0;        ///< The time from the call to the end of the first step.
  std::vector<double> seconds;  ///< The time of each timed step, sorted.

  double median() const {
    return (seconds[(seconds.size() - 1) / 2] + seconds[seconds.size() / 2]) / 2;
  }
};

/// Times training steps on throwaway weights. A step's time includes its call of `next_batch`.
StepTimes time_steps(const Config& config, const std::function<Batch()>& next_batch,
                     const TimingOptions& options);

/// Estimates the speed from a few positions. A whole batch will be somewhat faster.
double estimate_steps_per_second(const Config& config, Device device, int64_t batch_size);

}  // namespace tabiya::leela
