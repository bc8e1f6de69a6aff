#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tabiya/engine/base/function_ref.h"
#include "tabiya/leela/records/batch_source.h"
#include "tabiya/leela/spec/model_spec.h"
#include "tabiya/leela/spec/training_spec.h"
#include "tabiya/leela/train/scores.h"
#include "tabiya/leela/train/training_state.h"

namespace tabiya::distributed {
class AllReduce;
}

namespace tabiya::leela {

struct StepResult {
  Scores scores;  ///< The batch's scores before the update.
  float rate = 0;
  double gradient_norm = 0;  ///< The norm over all parameters, before clipping.
  /// The gradient was not finite, so nothing changed and the step does not count.
  bool skipped = false;
  /// It was skipped with a finite loss, and the loss scale has been halved. That is routine in f16.
  bool overflowed = false;
  std::string first_bad_parameter;  ///< It is set only if the step was skipped.
  bool ended_epoch = false;
  /// The moves-left heads whose output was 0 for the whole batch, and which therefore learned
  /// nothing.
  std::vector<std::string> clamped_heads;
};

struct StepOptions {
  bool with_accuracies = false;
  RankSlice rank_slice;
};

/// The type in which the device computes a model that asks for `wanted`: f32 if it has no
/// instructions for that one.
DType effective_dtype(DType wanted, Device device = {});

/// Takes training steps on a GPU or all of the engine's threads, in exactly `model.compute_dtype`.
/// Equal states, batches, devices and thread counts give equal bits.
class Trainer {
 public:
  /// The state's parameters must be those of the model. Move it in, or the first step copies it.
  /// The constructor, or a step, throws an Error if a GPU has no room for the model or the batch.
  Trainer(const ModelSpec& model, const TrainingSpec& training, TrainingState state,
          Device device = {});
  Trainer(Trainer&&) noexcept;
  ~Trainer();

  /// From now on each update sums the gradient and the scores over all ranks, which must all take
  /// it. Null stands for a single process.
  void sum_with(distributed::AllReduce* ranks);
  /// Dropout's masks depend on this seed and on the step.
  void seed_dropout(uint64_t seed);
  /// Replaces the learning rates of the updates that have not been made yet.
  void set_schedule(const RateSchedule& schedule);

  /// Computes the batch's gradient, finishes the previous step if that is unfinished, and updates
  /// the weights. Only finishing waits for the device. An update's learning rate and averaging
  /// depend on whether the previous step was skipped, but a gradient does not, so a GPU has work
  /// while the host reads. The bits are those of step(), except for dropout's masks just after a
  /// skipped step. `on_previous` is called before the update, and may call state().
  void step_ahead(const Batch& batch, const StepOptions& options,
                  FunctionRef<void(const StepResult&)> on_previous);
  /// This overload returns the previous step's result, if that was unfinished.
  std::optional<StepResult> step_ahead(const Batch& batch);
  /// Waits for the unfinished step, and reads its result.
  StepResult finish();
  bool has_unfinished_step() const;

  /// Takes a step and finishes it.
  StepResult step(const Batch& batch);

  /// These count finished steps.
  int64_t step_count() const;
  int64_t step_in_epoch() const;
  /// Do not call it while a step is unfinished.
  TrainingState state() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace tabiya::leela
