#include "tabiya/engine/ops/dropout.h"

#include "tabiya/engine/backends/backend.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/tensor/check.h"

namespace tabiya {

Dropped dropout(const Tensor& x, const DropoutOptions& options) {
  require_float("dropout", "x", x);
  const float p = options.probability;
  require(p >= 0 && p <= 1, "dropout: probability must be in [0, 1], found {}", p);
  Tensor mask = Tensor::empty(x.shape(), DType::kU8, x.device());
  backend_of(x).run(
      kernel::DropoutMask{p, options.seed, options.stream, mask, options.first_element});
  const Tensor kept = where(cast(mask, DType::kBool), x, 0);
  return {p == 1 ? kept : kept / (1 - double{p}), std::move(mask)};
}

}  // namespace tabiya
