#include "tabiya/engine/ops/linear.h"

#include "tabiya/engine/autodiff/rule.h"
#include "tabiya/engine/backends/backend.h"
#include "tabiya/engine/tensor/check.h"
#include "tabiya/engine/tensor/views.h"

namespace tabiya {

Tensor linear(const Tensor& x, const Tensor& kernel, const Tensor& bias, Activation activation) {
  require_float("linear", "x", x, 1);
  require(kernel.rank() == 2, "linear: kernel must be [in, out], found {}", kernel);
  const int64_t width = kernel.dim(1);
  require_weight("linear", "kernel", kernel, {x.dim(-1), width}, x);
  if (bias.defined()) require_weight("linear", "bias", bias, {width}, x);

  const Tensor input = views::rows(x);
  const Tensor weights = views::matrices(kernel);
  Tensor y = Tensor::empty(x.shape().with(-1, width), x.dtype(), x.device());
  const Tensor output = views::rows(y);
  // The slope comes almost free with the value, and makes the backward pass one multiplication.
  const bool keep_slope = activation != Activation::kIdentity && is_traced(x, kernel, bias);
  const Tensor slope = keep_slope ? views::empty_like(output) : Tensor();
  backend_of(x).run(kernel::Matmul{.a = input,
                                   .b = weights,
                                   .bias = views::dense(bias, widened(x.dtype())),
                                   .activation = activation,
                                   .out = {output},
                                   .slope = slope});

  auto rule = [input, weights, slope](const Tensor& cotangent, GradientSink& sink) {
    Backend& backend = backend_of(cotangent);
    const Tensor dy = views::rows(cotangent);
    const Tensor sloped = slope.defined() ? views::empty_like(dy) : Tensor();
    if (slope.defined() || sink.wants(2)) {
      backend.run(kernel::BiasBackward{dy, slope, sloped, sink.destination(2)});
    }
    const Tensor& dz = slope.defined() ? sloped : dy;
    if (const Destination dkernel = sink.destination(1)) {
      backend.run(kernel::Matmul{.a = views::transpose(input), .b = dz, .out = dkernel});
    }
    if (const Destination dx = sink.destination(0)) {
      backend.run(kernel::Matmul{.a = dz, .b = views::transpose(weights), .out = views::rows(dx)});
    }
  };
  return with_gradient(std::move(y), {x, kernel, bias}, std::move(rule));
}

}  // namespace tabiya
