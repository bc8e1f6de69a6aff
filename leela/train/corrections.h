#pragma once

// Adjustments to the weights after an update. The average has already absorbed the unadjusted
// weights, so it gets its share of each change. Nothing changes if `skipped` (bool []) is true.

#include "tabiya/engine/optim/optimizer.h"
#include "tabiya/leela/model/network.h"
#include "tabiya/leela/spec/training_spec.h"

namespace tabiya::leela {

using Averaging = Optimizer::Averaging<Network>;

/// An early transformer's multiplying gate, unless it is frozen, is clamped to 0 or above.
bool needs_gate_clamp(const Network& network, const Selector& frozen);
void clamp_gate(Network& network, const Averaging& averaging, const Tensor& skipped);

/// Every sixth update, slow weights move half way to the trained ones, which start again from
/// there.
class Lookahead {
 public:
  /// Slow weights that are not among `saved` start as the network's.
  Lookahead(const Network& network, const Selector& frozen, const NamedTensors& saved);

  /// `updates` counts the one that has just been made.
  void after_update(int64_t updates, Network& network, const Averaging& averaging,
                    const Tensor& skipped);
  const NamedTensors& slow_weights() const { return slow_; }

 private:
  NamedTensors slow_;
};

}  // namespace tabiya::leela
