#pragma once

// Compact data becomes dense on the device that needs it. The results are constants.

#include "tabiya/engine/tensor/tensor.h"

namespace tabiya {

/// i64 masks and f32 values, both [rows, planes], to a float [rows, 64, planes]. Entry (r, s, p) is
/// values[r, p] where bit s of masks[r, p] is set, else 0.
Tensor expand_bits(const Tensor& masks, const Tensor& values, DType dtype);

/// i32 indices and f32 values, both [rows, m], to an f32 [rows, width] that holds `fill` elsewhere.
/// Indices outside [0, width) are padding; the others must not repeat within a row.
Tensor expand_sparse(const Tensor& indices, const Tensor& values, int64_t width, float fill);

}  // namespace tabiya
