#include "tabiya/engine/ops/convolution.h"

#include "tabiya/engine/autodiff/rule.h"
#include "tabiya/engine/backends/backend.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/ops/linear.h"
#include "tabiya/engine/tensor/check.h"
#include "tabiya/engine/tensor/views.h"

namespace tabiya {
namespace {

enum ConvolutionInput : uint8_t { kConvolutionKernel, kConvolutionBias, kConvolutionX };

}  // namespace

Tensor convolution(const Tensor& x, const Tensor& kernel, const Tensor& bias,
                   Activation activation) {
  require_float("convolution", "x", x);
  require(x.rank() == 4 && x.size() > 0,
          "convolution: x must be [n, height, width, in] and not empty, found {}", x);
  require(kernel.defined() && kernel.rank() == 4 && kernel.dim(0) % 2 == 1 && kernel.size() > 0,
          "convolution: kernel must be [k, k, in, out] with an odd k, found {}", kernel);
  const int64_t k = kernel.dim(0);
  const int64_t out = kernel.dim(3);
  require_weight("convolution", "kernel", kernel, {k, k, x.dim(3), out}, x);
  if (bias.defined()) require_weight("convolution", "bias", bias, {out}, x);
  if (k == 1) return linear(x, reshape(kernel, {x.dim(3), out}), bias, activation);

  const Tensor images = views::dense(x);
  const Tensor weights = views::dense(kernel);
  Tensor y = Tensor::empty(x.shape().with(-1, out), x.dtype(), x.device());
  const bool keeps_derivative = activation != Activation::kIdentity && is_traced(x, kernel, bias);
  const Tensor derivative = keeps_derivative ? views::empty_like(y) : Tensor();
  backend_of(x).run(kernel::Convolution{images, weights, views::dense(bias, widened(x.dtype())),
                                        activation, y, derivative});
  return with_gradient(
      std::move(y), {kernel, bias, x},
      [images, weights, derivative](const Tensor& dy, GradientSink& sink) {
        Backend& backend = backend_of(dy);
        const Tensor scaled_dy = derivative.defined() ? views::empty_like(derivative) : Tensor();
        if (derivative.defined() || sink.wants(kConvolutionBias)) {
          backend.run(kernel::BiasBackward{views::rows(dy), views::rows(derivative),
                                           views::rows(scaled_dy),
                                           sink.destination(kConvolutionBias)});
        }
        const Destination dx = sink.destination(kConvolutionX);
        backend.run(kernel::ConvolutionBackward{images, weights,
                                                derivative.defined() ? scaled_dy : dy, dx,
                                                sink.destination(kConvolutionKernel)});
      });
}

}  // namespace tabiya
