#pragma once

// Gives the losses what a Predictor's plan computes, so that a net is measured as it plays.

#include <vector>

#include "tabiya/leela/infer/predictor.h"
#include "tabiya/leela/spec/training_spec.h"

namespace tabiya::leela {

/// Whether the terms read only what a plan computes: the first head of each kind, and of the policy
/// only the legal moves.
bool plan_serves(const ModelSpec& model, const std::vector<HeadLossSpec>& terms);

/// Runs the predictor's plan on this thread. The batch must have CompactPositions. The logits of
/// illegal moves are 0.
Outputs planned_outputs(const Predictor& predictor, const Batch& batch);

}  // namespace tabiya::leela
