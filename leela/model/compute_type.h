#pragma once

// What a model's compute_dtype means on a device.

#include "tabiya/engine/backends/integer_matmuls.h"

namespace tabiya::leela {

/// On an x86 CPU without bf16 instructions, BF16 means integer matmuls.
inline bool uses_integer_matmuls(DType compute_dtype, Device device) {
  return compute_dtype == DType::kBF16 && prefers_integer_matmuls(device);
}

/// The type in which activations are stored.
inline DType activation_dtype(DType compute_dtype, Device device) {
  return uses_integer_matmuls(compute_dtype, device) ? dtype_between_integer_matmuls()
                                                     : compute_dtype;
}

}  // namespace tabiya::leela
