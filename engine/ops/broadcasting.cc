#include "tabiya/engine/ops/broadcasting.h"

#include "tabiya/engine/backends/backend.h"
#include "tabiya/engine/tensor/views.h"

namespace tabiya {

void add_unbroadcast(GradientSink& sink, int input, const Tensor& gradient, const Shape& shape) {
  if (!sink.wants(input)) return;
  const Shape& full = gradient.shape();
  const auto stretched = [&](int axis) {
    const int from_end = axis - full.rank();
    return from_end < -shape.rank() || shape[from_end] == 1;
  };
  // Each run of neighbouring broadcast axes is one reduction, from the outermost in.
  Tensor sum = gradient;
  int64_t outer = 1;
  for (int axis = 0; axis < full.rank();) {
    int64_t n = 1;
    while (axis < full.rank() && stretched(axis)) n *= full[axis++];
    if (n != 1) {
      const int64_t inner = Shape(std::span(full.begin() + axis, full.end())).size();
      const Tensor folded = Tensor::empty({outer, inner}, widened(sum.dtype()), sum.device());
      backend_of(sum).run(kernel::Reduce{
          kernel::Reduce::Op::kSum, views::reshape(sum, {outer, n, inner}), {folded}});
      sum = folded;
    }
    if (axis < full.rank()) outer *= full[axis++];
  }
  sink.add(input, sum.shape() == shape ? sum : views::reshape(sum, shape));
}

}  // namespace tabiya
