#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "tabiya/leela/config/model_spec.h"
#include "tabiya/leela/config/training_spec.h"
#include "tabiya/leela/model/batch.h"
#include "tabiya/leela/train/scores.h"

namespace tabiya::leela {

/// All that one step hands to the next. It is a snapshot: cheap to take, and unchanged by later
/// steps, which copy what it still holds.
struct TrainingState {
  int64_t step = 0;           ///< Finished updates.
  int64_t step_in_epoch = 0;  ///< Of those, the ones since the last epoch ended.
  NamedTensors parameters;
  NamedTensors first_moment;  ///< Those that are missing start at 0.
  NamedTensors second_moment;
  NamedTensors average;      ///< The SWA copy. If it is empty, it starts as the parameters.
  double average_count = 0;  ///< The weight that the SWA copy carries.
};

struct StepResult {
  Scores scores;  ///< Of the batch, before the update.
  float rate = 0;
  double gradient_norm = 0;  ///< Over all parameters, before clipping.
  /// The gradient was not finite, so nothing changed and the step does not count.
  bool skipped = false;
  std::string first_bad_parameter;  ///< If skipped.
  bool ended_epoch = false;
  /// The moves-left heads whose output was 0 for the whole batch, and which so learned nothing.
  std::vector<std::string> clamped_heads;
};

/// The type in which the device computes a model that asks for `wanted`: f32 if it has no
/// instructions for that one.
DType effective_dtype(DType wanted, Device device = {});

/// Takes training steps on all of the engine's threads, in exactly `model.compute_dtype`. Equal
/// states, batches and thread counts give equal bits.
class Trainer {
 public:
  /// The state's parameters must be those of the model. Move it in, or the first step copies it.
  Trainer(const ModelSpec& model, const TrainingSpec& training, TrainingState state);
  Trainer(Trainer&&) noexcept;
  ~Trainer();

  StepResult step(const Batch& batch);

  int64_t step_count() const;
  int64_t step_in_epoch() const;
  TrainingState state() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace tabiya::leela
