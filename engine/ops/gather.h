#pragma once

#include "tabiya/engine/tensor/tensor.h"

namespace tabiya {

/// The entries of one axis that `indices` (i32, rank 1) name, in that order. An index that is out
/// of range gives zeros, since a check would have to wait for the device.
Tensor gather(const Tensor& x, int axis, const Tensor& indices);

}  // namespace tabiya
