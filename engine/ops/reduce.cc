#include "tabiya/engine/ops/reduce.h"

#include "tabiya/engine/autodiff/rule.h"
#include "tabiya/engine/backends/backend.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/tensor/check.h"
#include "tabiya/engine/tensor/views.h"

namespace tabiya {
namespace {

using Op = kernel::Reduce::Op;

Tensor fold(std::string_view name, Op op, const Tensor& x, int axis, DType dtype) {
  require_axis(name, x, axis);
  require(op == Op::kSum || x.dim(axis) > 0, "{}: the axis must not be empty, found {}", name, x);
  const Tensor split = views::around(x, axis);
  const Tensor out = Tensor::empty({split.dim(0), split.dim(2)}, dtype, x.device());
  backend_of(x).run(kernel::Reduce{op, split, {out}});
  return views::reshape(out, x.shape().without(axis));
}

/// A reduction's result, or its gradient, repeated along the axis that was folded.
Tensor spread(const Tensor& folded, const Shape& shape, int axis) {
  return views::broadcast(views::reshape(folded, shape.with(axis, 1)), shape);
}

Tensor flat(std::string_view name, const Tensor& x) {
  require_defined(name, "x", x);
  return reshape(x, {x.size()});
}

}  // namespace

Tensor sum(const Tensor& x) { return sum(flat("sum", x), 0); }

Tensor sum(const Tensor& x, int axis) {
  const DType dtype = is_float(x.dtype()) ? x.dtype() : DType::kI64;
  return with_gradient(fold("sum", Op::kSum, x, axis, dtype), {x},
                       [shape = x.shape(), axis](const Tensor& dy, GradientSink& sink) {
                         sink.add(0, spread(dy, shape, axis));
                       });
}

Tensor mean(const Tensor& x) { return mean(flat("mean", x), 0); }

Tensor mean(const Tensor& x, int axis) {
  require_float("mean", "x", x);
  require_axis("mean", x, axis);
  // The sum of a half type could overflow, and would be rounded twice.
  return cast(sum(cast(x, widened(x.dtype())), axis) / x.dim(axis), x.dtype());
}

Tensor max(const Tensor& x) { return max(flat("max", x), 0); }

Tensor max(const Tensor& x, int axis) {
  const Tensor y = fold("max", Op::kMax, x, axis, x.dtype());
  return with_gradient(y, {x}, [x, y, axis](const Tensor& dy, GradientSink& sink) {
    const Tensor greatest = equal(x, spread(y, x.shape(), axis));
    const DType wide = widened(dy.dtype());
    const Tensor share = cast(dy, wide) / cast(sum(greatest, axis), wide);
    sink.add(0, where(greatest, spread(share, x.shape(), axis), 0));
  });
}

Tensor argmax(const Tensor& x, int axis) {
  return fold("argmax", Op::kArgMax, x, axis, DType::kI32);
}

}  // namespace tabiya
