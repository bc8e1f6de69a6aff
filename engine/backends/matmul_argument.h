#pragma once

#include "tabiya/engine/backends/backend.h"

namespace tabiya {

/// Whether a dense layer should ask for its activation's argument, which spares a GPU a pass over
/// f32 sums. A single column gains nothing, and cuBLASLt may not add a bias to it.
inline bool takes_argument(const Backend& backend, const kernel::Matmul& layer) {
  return backend.fuses() && layer.activation != Activation::kIdentity && layer.b.dim(-1) > 1;
}

}  // namespace tabiya
