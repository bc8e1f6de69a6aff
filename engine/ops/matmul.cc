#include "tabiya/engine/ops/matmul.h"

#include "tabiya/engine/autodiff/rule.h"
#include "tabiya/engine/backends/backend.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/tensor/check.h"
#include "tabiya/engine/tensor/views.h"

namespace tabiya {
namespace {

Tensor multiply(const Tensor& a, const Tensor& b, bool flips_b, double scale) {
  const char* const op = flips_b ? "row_products" : "matmul";
  require_float(op, "a", a, 2);
  require_float(op, "b", b, 2);
  // With its matrix as one element, a shape broadcasts by its leading axes alone.
  const auto leading = [](const Tensor& x) { return x.shape().with(-2, 1).with(-1, 1); };
  const auto batch = views::common_shape(leading(a), leading(b));
  require(a.dtype() == b.dtype() && a.dim(-1) == b.dim(flips_b ? -1 : -2) && batch.has_value(),
          "{}: a and b must be [..., m, k] and [..., {}] of one type, found {} and {}", op,
          flips_b ? "n, k" : "k, n", a, b);
  require_on(op, a.device(), b);
  const auto batch_of = [&](int64_t rows, int64_t cols) {
    return batch->with(-2, rows).with(-1, cols);
  };

  // An operand that is not broadcast gets its gradient straight from the matmul, with no copy.
  const auto whole = [&](const Tensor& x) {
    const Shape shape = batch_of(x.dim(-2), x.dim(-1));
    return shape == x.shape() ? x : broadcast_to(x, shape);
  };
  const Tensor whole_a = whole(a);
  const Tensor whole_b = whole(b);
  const Tensor left = views::matrices(whole_a);
  const Tensor right = views::matrices(flips_b ? views::transpose(whole_b) : whole_b);
  Tensor y = Tensor::empty(batch_of(a.dim(-2), right.dim(-1)), a.dtype(), a.device());
  backend_of(a).run(kernel::Matmul{.a = left, .b = right, .scale = scale, .out = {y}});

  auto rule = [left, right, flips_b, scale](const Tensor& cotangent, GradientSink& sink) {
    Backend& backend = backend_of(cotangent);
    const Tensor dy = views::matrices(cotangent);
    if (const Destination da = sink.destination(0)) {
      backend.run(kernel::Matmul{.a = dy, .b = views::transpose(right), .scale = scale, .out = da});
    }
    if (const Destination db = sink.destination(1)) {
      backend.run(kernel::Matmul{.a = views::transpose(flips_b ? dy : left),
                                 .b = flips_b ? left : dy,
                                 .scale = scale,
                                 .out = db});
    }
  };
  return with_gradient(std::move(y), {whole_a, whole_b}, std::move(rule));
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b, double scale) {
  return multiply(a, b, false, scale);
}

Tensor row_products(const Tensor& a, const Tensor& b, double scale) {
  return multiply(a, b, true, scale);
}

}  // namespace tabiya
