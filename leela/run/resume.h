#pragma once

#include "tabiya/leela/checkpoint/checkpoint.h"
#include "tabiya/leela/run/run.h"

namespace tabiya::leela {

struct ResumeState {
  Checkpoint checkpoint;  ///< Adapted to the config. A new run has only weights and a seed.
  bool is_resumed = false;
  bool has_gone_back = false;  ///< Later checkpoints were moved to the trash.
};

/// Loads the state that a run goes on from, or makes a first one, and tells the listener which.
ResumeState begin_run(const Config& config, const RunOptions& options, CheckpointWriter& writer,
                      RunOutputs& outputs, RunListener& listener);

/// Drops moments that another kind of optimizer has made, and warns if they are fresh at a late
/// step.
void fit_moments(const Config& config, Checkpoint& saved, RunListener& listener);

/// Returns random weights, which are board-aware if the config says so.
NamedTensors random_parameters(const Config& config, uint64_t seed);
/// Returns the weights of training.initial_weights, or else random ones.
NamedTensors first_parameters(const Config& config, uint64_t seed, RunListener& listener);

}  // namespace tabiya::leela
