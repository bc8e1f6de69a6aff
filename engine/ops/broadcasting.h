#pragma once

// Gradients of broadcast operands. Internal to the ops.

#include "tabiya/engine/autodiff/rule.h"

namespace tabiya {

/// Sums `gradient` over the axes along which `shape` was broadcast, and gives it to the sink.
void add_unbroadcast(GradientSink& sink, int input, const Tensor& gradient, const Shape& shape);

}  // namespace tabiya
