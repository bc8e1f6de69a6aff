#pragma once

#include "tabiya/engine/tensor/tensor.h"

namespace tabiya {

/// (x - mean) / sqrt(variance + epsilon) * scale + bias over the last axis, with the biased
/// variance. `scale` and `bias` are [n]; beside a half `x` they may be f32.
Tensor layer_norm(const Tensor& x, const Tensor& scale, const Tensor& bias, double epsilon);

/// The layer norm of x + branch_scale * branch, in one pass.
Tensor residual_layer_norm(const Tensor& x, const Tensor& branch, double branch_scale,
                           const Tensor& scale, const Tensor& bias, double epsilon);

}  // namespace tabiya
