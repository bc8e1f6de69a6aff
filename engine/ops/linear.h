#pragma once

#include "tabiya/engine/tensor/activation.h"
#include "tabiya/engine/tensor/tensor.h"

namespace tabiya {

/// activation(x kernel + bias) for x [..., in], kernel [in, out] and an optional bias [out].
///
/// The type of `x` sets the precision. Beside a half `x`, kernel and bias may be f32 master
/// weights: the product and the result are half, and their gradients are f32.
Tensor linear(const Tensor& x, const Tensor& kernel, const Tensor& bias = {},
              Activation activation = Activation::kIdentity);

}  // namespace tabiya
