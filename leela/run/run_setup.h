#pragma once

// Where a command's batches come from, and the checks that come before a Run is created.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tabiya/leela/loader/game_ledger.h"
#include "tabiya/leela/loader/loader.h"
#include "tabiya/leela/run/memory.h"
#include "tabiya/leela/run/ranks/job.h"
#include "tabiya/leela/run/run.h"

namespace tabiya::leela {

/// The batches of a batch file, or else of a loader, whose messages go to the listener.
class Batches {
 public:
  /// `options` gives only `seed`, `stop`, `wait_for_games`, `ledger` and `sampled`. Within a job,
  /// the batches are this rank's `share`.
  Batches(const std::optional<std::string>& file, const LoaderSpec& spec, LoaderOptions options,
          RunListener& listener, const RankShare& share = {}, distributed::Group* group = nullptr);

  /// Returns null if the batches come from a file.
  Loader* loader() const { return loader_.get(); }
  /// What training reads. A file's batches come in order and cycling.
  BatchSource& stream() const { return loader_ ? loader_->stream("") : *cycle_; }
  /// The same stream, but with the state of Loader::run_stream().
  BatchSource& run_stream() const { return loader_ ? loader_->run_stream() : *cycle_; }
  /// The size of this rank's training batch.
  int64_t size() const { return size_; }
  /// Returns 0 if the batches come from a loader.
  size_t file_batches() const { return file_.size(); }
  /// As Loader::each_position_once(). A file has no outputs to choose from.
  GameTally each_position_once(const std::string& alias,
                               const std::function<bool(const Batch&)>& visit) const;

 private:
  int64_t size_ = 0;
  std::vector<Batch> file_;
  std::unique_ptr<BatchSource> cycle_;
  std::unique_ptr<Loader> loader_;
};

/// The first place that an output's games come from.
const ProviderSpec& provider_of(const LoaderSpec& spec, const std::string& alias);

/// Refuses a run whose nets could not be played or written, and warns of what would spoil it. Run
/// checks its outputs again under its lock, but that comes after the long scan of the games.
void check_before_run(const Config& config, RunListener& listener);

/// Estimates this rank's memory, and throws an Error if that is more than `free_bytes`.
MemoryNeeds require_memory(const Config& config, Device device, const Batches& batches,
                           const RankJob& job, int64_t free_bytes);

/// `last_step` is absent for a run without an end.
void warn_of_zero_rate(const Config& config, std::optional<int64_t> last_step, int64_t step,
                       RunListener& listener);

/// The data of a run, on all ranks. A resumed run keeps its seed.
class RunData {
 public:
  /// Opens the data as Batches does, refuses a run that does not fit the memory, and connects
  /// `options` to the data and the job.
  RunData(const Config& config, RunOptions& options, const std::optional<std::string>& batch_file,
          LoaderOptions loading, const RankJob& job, RunListener& listener);

  /// Returns this rank's batches.
  const Batches& batches() const { return *batches_; }
  BatchSource& source() const { return *source_; }

 private:
  std::unique_ptr<GameLedger> ledger_;
  std::optional<Batches> batches_;
  BatchSource* source_ = nullptr;
};

}  // namespace tabiya::leela
