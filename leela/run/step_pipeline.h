#pragma once

// Feeds a trainer its batches, and reports each step. On a GPU a step overlaps with the next. Where
// it pays, the next batch is drawn on another thread during a step.
//
// A loader's state is far too large to keep for each batch. So a batch is drawn ahead only if it is
// sure to be trained on before anything saves or reads the loader.

#include <cstdint>

#include "tabiya/engine/base/function_ref.h"
#include "tabiya/leela/records/batch_source.h"
#include "tabiya/leela/run/ranks/ranks.h"
#include "tabiya/leela/util/stopwatch.h"

namespace tabiya::leela {

/// Whether a run of this model draws its batches on another thread. No timing enters into it.
bool prefetch_pays(const ModelSpec& model, Device device);

class StepPipeline {
 public:
  struct Callbacks {
    /// It is asked about a step that is about to start.
    FunctionRef<bool(int64_t step, int64_t step_in_epoch)> wants_accuracies;
    FunctionRef<void(const Batch&)> on_start;
    FunctionRef<void(const StepEvent&)> on_finish;
    /// Whether another step follows that many unreported ones at once, whatever their outcomes.
    FunctionRef<bool(int64_t steps)> goes_on_after;
  };

  StepPipeline(Trainer& trainer, BatchSource& source, Ranks& ranks, const ModelSpec& model,
               Device device);

  /// Takes one step, and more for as long as they may overlap. Unless is_inside_step(), every batch
  /// that was drawn has been trained on when this returns or throws, so the source's state is the
  /// one to save.
  void take_steps(const Callbacks& callbacks);

  /// Whether an exception has interrupted the trainer, whose update may then be half made.
  bool is_inside_step() const { return inside_step_; }
  /// The next step's time counts from now.
  void restart_clock() { since_step_ = {}; }

 private:
  void step_ahead(const Callbacks& callbacks, bool may_prefetch);
  /// Trains on what has been drawn, after a failure.
  void drain(const Callbacks& callbacks);
  void finish(const Callbacks& callbacks);
  void report(const StepResult& result, const Callbacks& callbacks);

  Trainer& trainer_;
  BatchSource& source_;
  Ranks& ranks_;
  Device device_;
  bool prefetches_;
  bool is_prefetching_ = false;
  bool inside_step_ = false;
  StepEvent unfinished_;  ///< What is known of the step whose result has not been read.
  Stopwatch since_step_;
};

}  // namespace tabiya::leela
