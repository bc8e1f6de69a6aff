#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "tabiya/leela/train/scores.h"
#include "tabiya/leela/train/trainer.h"

namespace tabiya::leela {

struct StepEvent {
  int64_t step = 0;  ///< The finished updates, including this one unless it was skipped.
  StepResult result;
  int64_t step_in_epoch = 0;     ///< This step's number within its epoch, from 1.
  double seconds = 0;            ///< The time since the last step, or since training began.
  double data_wait_seconds = 0;  ///< The part of that time spent waiting for the batch.
};

/// Receives a run's events, on the thread that runs it. This base class ignores everything.
/// Messages hold paths and names as the user gave them, so escape them for a terminal.
class RunListener {
 public:
  virtual ~RunListener() = default;

  virtual void notice(const std::string& /*message*/) {}
  virtual void warning(const std::string& /*message*/) {}
  void warn_of(const std::vector<std::string>& messages) {
    for (const std::string& message : messages) warning(message);
  }
  /// After each batch, and before the checkpoint that may follow it. On a GPU the next batch may
  /// have been started, and then a stop that is asked for here comes after that one.
  virtual void step(const StepEvent& /*event*/) {}
  virtual void measured(const std::string& /*metric*/, int64_t /*step*/,
                        const Scalars& /*values*/) {}
  /// These are called once the files are complete, which may be some steps later.
  virtual void checkpoint(int64_t /*step*/, const std::filesystem::path& /*folder*/) {}
  virtual void exported(int64_t /*step*/, const std::filesystem::path& /*file*/) {}
};

}  // namespace tabiya::leela
