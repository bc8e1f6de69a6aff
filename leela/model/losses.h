#pragma once

#include <string>
#include <vector>

#include "tabiya/leela/model/network.h"
#include "tabiya/leela/spec/training_spec.h"

namespace tabiya::leela {

/// Each is f32 [n]. A position whose target is NaN has no loss from that term.
struct PositionLosses {
  Dict<Tensor> terms;  ///< The unweighted terms, keyed by name.
  Tensor total;        ///< Their weighted sum.
  /// For the terms whose target a forfeited game lacks: true where there is one.
  Dict<Tensor> known;
};

PositionLosses position_losses(const std::vector<HeadLossSpec>& terms, const Outputs& outputs,
                               const Batch& batch);

/// Returns top-1 hits for each policy and value term, by key: 1 for each position where the
/// likeliest legal move or outcome matches the target's, and 0 otherwise. A scalar value head has
/// no entry.
Dict<Tensor> position_hits(const std::vector<HeadLossSpec>& terms, const Outputs& outputs,
                           const Batch& batch);

/// Returns the losses for a net without a config: each head against its usual target, with weight
/// 1.
LossSpec default_losses(const ModelSpec& model);

}  // namespace tabiya::leela
