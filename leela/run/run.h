#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "tabiya/leela/config/config.h"
#include "tabiya/leela/loader/game_tally.h"
#include "tabiya/leela/records/batch.h"
#include "tabiya/leela/records/batch_source.h"
#include "tabiya/leela/run/ranks/ranks.h"
#include "tabiya/leela/train/listener.h"
#include "tabiya/leela/train/trainer.h"

namespace tabiya::leela {

class GameLedger;
class Pacer;
class RunOutputs;
class Validation;

struct FinishEpoch {};
struct MoreSteps {
  int64_t count = 0;
};
struct UntilStep {
  int64_t step = 0;
};
struct ForDuration {
  std::chrono::duration<double> time{};
};
using Goal = std::variant<FinishEpoch, MoreSteps, UntilStep, ForDuration>;

/// What metrics ask of a loader's outputs, each by its alias. All are empty if there is no loader.
struct OtherOutputs {
  /// The next batch, if there is one now.
  std::function<std::optional<Batch>(const std::string&)> next;
  std::function<int64_t(const std::string&)> games;
  /// As Loader::each_position_once().
  std::function<GameTally(const std::string&, const std::function<bool(const Batch&)>&)> each_once;
};

struct RunOptions {
  uint64_t seed = 42;  ///< The seed of a new run's weights. A resumed run keeps its own.
  Device device;       ///< A checkpoint from any device resumes on any other.
  /// Resume this step's checkpoint instead of the latest, and move the later ones to `trash/`.
  std::optional<int64_t> from_step;
  /// Once it is true, train() trains on the batches that it has drawn, saves and returns. A signal
  /// handler may set it.
  const std::atomic<bool>* stop = nullptr;
  /// Once a call of train() has lasted this long, it does the same.
  std::optional<std::chrono::duration<double>> time_limit;
  std::chrono::duration<double> checkpoint_interval = std::chrono::minutes(10);
  std::optional<int64_t> checkpoint_steps;  ///< Also checkpoint at each multiple of this.
  /// The wait after a failed checkpoint or export.
  std::chrono::duration<double> retry_interval = std::chrono::minutes(1);
  /// Otherwise training waits for each save, and needs no room for a second state.
  bool saves_in_background = true;
  bool may_start = true;  ///< Otherwise a folder with no checkpoint is an Error.
  /// The net of each whole epoch is uploaded, if the config says where, and a stop exports none.
  bool publishes = false;
  OtherOutputs other_outputs;  ///< For validation.
  /// The loader's ledger, if it has one. The run restores it, and saves it with each checkpoint.
  GameLedger* game_ledger = nullptr;
  /// Validation takes its largest samples, and measures them after each epoch.
  bool chooses_best_net = false;
  /// In a job of several ranks, this is its Leader, which is also the batch source.
  std::reference_wrapper<Ranks> ranks = Ranks::single();
  /// The flags that complete the config, each after a space, for the commands that errors suggest.
  std::string config_flags;
  /// The files that the caller will write with Run::write_net(). They are checked at the start.
  std::vector<std::filesystem::path> other_nets;
  /// If present, it may move the end of the schedule, which must be the goal, and the goal with it.
  std::shared_ptr<Pacer> pacer;
};

/// What one call of Run::train() did.
struct TrainSummary {
  int64_t steps = 0;
  int64_t skipped_steps = 0;
  bool stopped = false;  ///< The run stopped before reaching the goal.
};

/// Training with checkpoints and exports. It holds the lock on its folder, and never prints.
class Run {
 public:
  /// Resumes the latest checkpoint or starts a run, and tells the listener which. Whatever would
  /// keep it from saving is an Error here. `source` and `listener` must outlive it.
  Run(const Config& config, const RunOptions& options, BatchSource& source, RunListener& listener);
  ~Run();

  /// Checkpoints and exports at each epoch's end and before it returns, also when the source or the
  /// listener throws. A goal that is met already is a success. If the last checkpoint cannot be
  /// written, it tries until that works or the stop flag is set; without a flag it tries once.
  /// Weights that have diverged are checkpointed, and their export is an Error.
  TrainSummary train(const Goal& goal = {});

  /// Measures the validation samples, unless that has been done at this step. train() does it
  /// before its first step and after its last.
  void validate();
  const Validation& validation() const;
  /// Whether the present weights pass the check that precedes each export. A listener may call it.
  bool may_export() const;

  /// For a run that goes on after its epochs. train_epoch() does not wait for the last save, and is
  /// false if it was stopped. Between epochs, poll() reports saves and uploads, and repeats saves
  /// that failed. close() saves as train() does at its end.
  bool train_epoch();
  void poll();
  void close();
  bool is_saving() const;
  /// Why the last save failed, if it did.
  const std::string& save_failure() const;

  /// The new games that the next epoch waits for. Checkpoints keep it.
  int64_t games_wanted() const;
  void set_games_wanted(int64_t games);

  /// Writes the present weights to one of RunOptions::other_nets.
  void write_net(const std::filesystem::path& file) const;

  bool resumed() const;
  int64_t step() const;
  int64_t step_in_epoch() const;
  /// Returns the count over the run's whole life.
  int64_t skipped_steps() const;
  /// The step at which train(goal) would end, or nothing for a duration.
  std::optional<int64_t> last_step(const Goal& goal) const;
  /// The config's model, with the type that the run computes in.
  const ModelSpec& model() const;
  Device device() const;
  /// A listener may call this. Drop the result before the next step, which otherwise copies it all.
  /// Its tensors are on the run's device.
  TrainingState state() const;

 private:
  class Driver;
  std::unique_ptr<Driver> driver_;
};

}  // namespace tabiya::leela
