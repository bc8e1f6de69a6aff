#pragma once

// Tools that check, time, migrate and measure a config's run, without training it.

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tabiya/leela/checkpoint/migration.h"
#include "tabiya/leela/config/config.h"
#include "tabiya/leela/netfile/net_file.h"
#include "tabiya/leela/records/batch.h"
#include "tabiya/leela/train/listener.h"

namespace tabiya::leela {

/// Loads all that the config's run would load at its start, and throws what the run would. Returns
/// the step of its latest checkpoint, if it has one.
std::optional<int64_t> check_run(const Config& config, RunListener& listener);

/// Returns the latest weights: the averaged ones if the config outputs those, and has some.
Net load_output_weights(const Config& config, RunListener& listener);

/// How a checkpoint is fitted to a config whose model has changed.
struct MigrationOptions {
  std::optional<std::string> rules_file;
  bool adds_new = false;
  uint64_t seed = 0;
};

/// One checkpoint of a config's run, on its way to that config's model.
class RunMigration {
 public:
  /// It starts from the checkpoint of `step`, or else the latest. To write in place, the run's lock
  /// must be taken before reading, so `locks` does that.
  RunMigration(const Config& config, std::optional<int64_t> step, const MigrationOptions& options,
               bool locks, RunListener& listener);

  const Migration& leaves() const { return *migration_; }
  /// The optimizer and the schedule go on from where they were, whatever the `new_step`.
  Checkpoint apply(std::optional<int64_t> new_step) const;
  /// Returns the path of the new checkpoint. `overwrites` moves those in its way to trash/.
  std::filesystem::path store(const Checkpoint& result, const std::string& folder, bool overwrites);

 private:
  const Config& config_;
  RunListener& listener_;
  std::vector<MigrationRule> rules_;
  bool adds_new_;
  std::optional<CheckpointWriter> writer_;
  std::optional<Migration> migration_;
};

struct BackfillOptions {
  std::vector<std::string> metrics;  ///< Names of the config's metrics that have a batch file.
  int64_t first_step = 0;
  int64_t last_step = INT64_MAX;
  MigrationOptions migration;
  Device device;
};

/// Records metrics for the checkpoints that the config's run has kept, and returns their steps.
std::vector<int64_t> backfill_metrics(Config config, const BackfillOptions& options,
                                      RunListener& listener);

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
