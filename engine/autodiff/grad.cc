#include "tabiya/engine/autodiff/grad.h"

#include "tabiya/engine/tensor/check.h"

namespace tabiya::detail {

void refuse_leaf(const Path& path, const Tensor& leaf) {
  throw std::invalid_argument(
      fmt::format("grad: the leaf \"{}\" is {}, which has no gradient; capture such data in the "
                  "function's closure instead",
                  path.dotted(), leaf));
}

Tensor unit_cotangent(const Tensor& value) {
  require(value.defined() && is_float(value.dtype()) && value.size() == 1,
          "grad: the function must return a float with one element, found {}; use vjp for other "
          "outputs",
          value);
  return Tensor::full(value.shape(), 1, value.dtype(), value.device());
}

}  // namespace tabiya::detail
