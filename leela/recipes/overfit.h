#pragma once

#include <atomic>
#include <functional>
#include <optional>

#include "tabiya/leela/config/config.h"
#include "tabiya/leela/records/batch.h"
#include "tabiya/leela/train/scores.h"

namespace tabiya::leela {

struct OverfitOptions {
  int64_t steps_per_batch = 0;
  Device device;
  uint64_t seed = 0;
  Batch first;
  std::optional<Batch> second;  ///< It is trained on after the first.
  const std::atomic<bool>* stop = nullptr;
};

struct OverfitStep {
  bool is_on_second = false;
  Scores trained;
  std::optional<Scores>
      other;  ///< With two batches, the scores of the one that was not trained on.
};

/// Trains fresh weights on fixed batches, and saves nothing. It takes at least one step.
void overfit(Config config, const OverfitOptions& options,
             const std::function<void(const OverfitStep&)>& on_step);

}  // namespace tabiya::leela
