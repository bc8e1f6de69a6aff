#pragma once

// Decides when a run writes a checkpoint or exports a net, and when it tries again after a failure.
// It writes nothing itself.

#include <cstdint>
#include <string>

#include "tabiya/leela/run/health.h"
#include "tabiya/leela/run/run.h"
#include "tabiya/leela/run/saver.h"
#include "tabiya/leela/util/stopwatch.h"

namespace tabiya::leela {

class SavePolicy {
 public:
  SavePolicy(const TrainingSpec& training, const RunOptions& options, const HealthWatch& health)
      : training_(training), options_(options), health_(health) {}

  // These tell it what has happened.

  /// `is_unexported` says that the exported nets may not hold the checkpoint's weights.
  void resume(const Checkpoint& saved, bool is_unexported);
  void step_finished(const StepEvent& event);
  /// The interval between checkpoints counts from now.
  void restart_interval() { since_save_ = {}; }
  /// A run that does not publish its nets exports its last weights when it stops.
  void stop();
  /// The gate has refused the weights, so a due export is dropped.
  void drop_export();
  /// The pending checkpoint and export count as written, until attempt_ended() says otherwise.
  void mark_written();
  void attempt_started() { checkpoint_failed_ = export_failed_ = false; }
  void attempt_ended(const Saver::Outcome& outcome);

  // These say what is to be done.

  /// Whether a batch was used since the last checkpoint.
  bool is_unsaved() const { return unsaved_; }
  bool export_is_due() const { return export_due_; }
  /// A due export waits while steps are skipped. Weights that give no finite gradient may well have
  /// diverged, and must not reach lc0.
  bool export_is_pending() const { return export_due_ && !health_.is_skipping(); }
  bool has_work() const { return unsaved_ || export_is_pending() || export_failed_; }
  bool save_is_due(int64_t step) const;
  /// Whether save_is_due() could hold once this unfinished step has finished.
  bool save_may_follow(int64_t step, int64_t step_in_epoch) const;
  bool export_retry_is_due() const { return export_failed_ && !checkpoint_failed_ && may_retry(); }
  /// Whether a checkpoint has failed, and the time to try again has not yet come.
  bool is_waiting_to_retry() const { return checkpoint_failed_ && !may_retry(); }

  bool at_epoch_end() const { return at_epoch_end_; }
  bool last_was_skipped() const { return last_was_skipped_; }
  /// Why the last attempt failed. It is empty if that attempt worked.
  const std::string& failure() const { return failure_; }

 private:
  bool may_retry() const { return since_attempt_.elapsed() >= options_.retry_interval; }
  bool is_multiple(int64_t step) const {
    return options_.checkpoint_steps && step % *options_.checkpoint_steps == 0;
  }
  bool interval_has_passed() const { return since_save_.elapsed() >= options_.checkpoint_interval; }

  const TrainingSpec& training_;
  const RunOptions& options_;
  const HealthWatch& health_;

  bool at_epoch_end_ = false;
  bool last_was_skipped_ = false;
  bool unsaved_ = false;
  bool unexported_ = false;  ///< The weights changed since the last export.
  bool export_due_ = false;
  Stopwatch since_save_;

  // These hold the outcome of the last attempt.
  bool checkpoint_failed_ = false;
  bool export_failed_ = false;
  std::string failure_;
  Stopwatch since_attempt_;
};

}  // namespace tabiya::leela
