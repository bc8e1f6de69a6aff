#pragma once

// Trials that train without saving: a series of learning rates, and overfitting to one batch.

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "tabiya/leela/config/config.h"
#include "tabiya/leela/records/batch.h"
#include "tabiya/leela/records/batch_source.h"
#include "tabiya/leela/train/listener.h"
#include "tabiya/leela/train/scores.h"
#include "tabiya/leela/train/trainer.h"

namespace tabiya::leela {

/// A fixed learning rate for some steps, and then a geometric series.
struct SweepRates {
  static constexpr double kMin = 1e-30;
  static constexpr double kMax = 1e30;

  double start = 0;
  double multiplier = 1;
  int64_t steps = 0;
  double warm_up_rate = 0;
  int64_t warm_up_steps = 0;

  /// Returns the rate of each step. The series is clamped to [kMin, kMax].
  std::vector<float> list() const;
};

struct SweepRow {
  float rate = 0;
  double loss = 0;  ///< On the step's batch, before its update.
  std::optional<double> test_loss;

  /// The loss by which rows are compared.
  double score() const { return test_loss.value_or(loss); }
};

struct SweepOptions {
  std::vector<float> rates;
  std::vector<Batch> tests;  ///< If there are any, they are measured after each step.
  Device device;
  uint64_t seed = 0;
  const std::atomic<bool>* stop = nullptr;
  std::function<void(std::span<const SweepRow>)> on_step;  ///< It gets the rows so far.
};

/// Starts from the config's latest checkpoint. The sweep ends early where the gradient is no longer
/// finite, or when it is stopped.
std::vector<SweepRow> sweep_rates(Config config, BatchSource& batches, const SweepOptions& options,
                                  RunListener& listener);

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
