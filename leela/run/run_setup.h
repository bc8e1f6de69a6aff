#pragma once

// What comes before a Run is created.

#include <memory>
#include <optional>
#include <string>

#include "tabiya/leela/loader/game_ledger.h"
#include "tabiya/leela/run/batches.h"
#include "tabiya/leela/run/memory.h"
#include "tabiya/leela/run/run.h"

namespace tabiya::leela {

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
