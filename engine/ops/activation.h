#pragma once

#include "tabiya/engine/tensor/activation.h"
#include "tabiya/engine/tensor/tensor.h"

namespace tabiya {

/// After a dense layer, prefer linear()'s own activation, which saves a pass over memory.
Tensor activate(const Tensor& x, Activation activation);

}  // namespace tabiya
