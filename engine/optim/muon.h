#pragma once

// Internal.

#include <span>

#include "tabiya/engine/optim/optimizer.h"

namespace tabiya {

/// Contiguous f32 tensors of one size. The first two are changed in place.
struct MuonLeaf {
  Tensor weight;
  Tensor momentum;
  Tensor gradient;  ///< Before clipping.
  float weight_decay = 0;
};

/// With g = clip * gradient, unless the step is skipped:
///
///   m = b m + (1 - b) g;  o = orthogonalized(b m + (1 - b) g);
///   w -= rate * (rate_factor * 0.2 * sqrt(max(rows, columns)) * o + weight_decay * w)
void muon_steps(const Muon& muon, std::span<const MuonLeaf> leaves, float rate,
                const GradientSummary& summary);

}  // namespace tabiya
