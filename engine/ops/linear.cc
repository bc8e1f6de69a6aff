#include "tabiya/engine/ops/linear.h"

#include <utility>

#include "tabiya/engine/autodiff/rule.h"
#include "tabiya/engine/backends/matmul_argument.h"
#include "tabiya/engine/nn/transformer_ops.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/tensor/check.h"
#include "tabiya/engine/tensor/views.h"

namespace tabiya {
namespace {

/// The inputs of each op here, as its gradient rule numbers them.
enum LinearInput : uint8_t { kLinearKernel, kLinearBias, kLinearX };

/// What a dense layer keeps for its gradient.
struct Layer {
  Tensor input;
  Tensor weights;
  /// The activation's derivative; or its argument, if `recomputed` is not the identity.
  Tensor derivative;
  Activation recomputed = Activation::kIdentity;
  bool sparse = false;
  bool transposed = false;  ///< The kernel is [out, in].

  Tensor forward(const Tensor& x, const Tensor& kernel, const Tensor& bias, Activation activation) {
    require_float("linear", "x", x, 1);
    require(kernel.rank() == 2, "linear: kernel must be {}, found {}",
            transposed ? "[out, in]" : "[in, out]", kernel);
    const int64_t width = kernel.dim(transposed ? 0 : 1);
    require_weight("linear", "kernel", kernel,
                   transposed ? Shape{width, x.dim(-1)} : Shape{x.dim(-1), width}, x);
    if (bias.defined()) require_weight("linear", "bias", bias, {width}, x);

    input = views::rows(x);
    weights = views::matrices(transposed ? views::transpose(kernel) : kernel);
    Tensor y = Tensor::empty(x.shape().with(-1, width), x.dtype(), x.device());
    const Tensor output = views::rows(y);
    // The derivative comes almost free with the value, and makes the backward pass one
    // multiplication.
    if (activation != Activation::kIdentity && is_traced(x, kernel, bias)) {
      derivative = views::empty_like(output);
    }
    kernel::Matmul args{.a = input,
                        .b = weights,
                        .bias = views::dense(bias, widened(x.dtype())),
                        .activation = activation,
                        .out = {output},
                        .derivative = derivative,
                        .sparse_a = sparse};
    if (takes_argument(backend_of(x), args)) {
      recomputed = activation;
      args.argument = derivative.defined() ? std::exchange(args.derivative, {}) : output;
    }
    backend_of(x).run(args);
    return y;
  }

  /// Gives the sink the gradients of the kernel and the bias, and returns that of the matmul's
  /// result.
  Tensor backward(const Tensor& cotangent, GradientSink& sink) const {
    Backend& backend = backend_of(cotangent);
    const Tensor dy = views::rows(cotangent);
    const Tensor scaled_dy = derivative.defined() ? views::empty_like(dy) : Tensor();
    const auto sum_rows = [&] {
      backend.run(kernel::BiasBackward{dy, derivative, scaled_dy, sink.destination(kLinearBias),
                                       recomputed});
    };
    if (derivative.defined()) sum_rows();
    const Tensor& dz = derivative.defined() ? scaled_dy : dy;
    if (const Destination dkernel = sink.destination(kLinearKernel)) {
      backend.run(kernel::Matmul{.a = views::transpose(transposed ? dz : input),
                                 .b = transposed ? input : dz,
                                 .out = dkernel,
                                 .sparse_a = sparse});
    }
    // The matmul hides the wait for dy, and leaves it in the cache.
    if (!derivative.defined() && sink.wants(kLinearBias)) sum_rows();
    return dz;
  }
};

void pull_through(const Tensor& weights, const Tensor& dz, const Destination& dx) {
  if (!dx) return;
  backend_of(dz).run(
      kernel::Matmul{.a = dz, .b = views::transpose(weights), .out = views::rows(dx)});
}

Tensor traced(Tensor y, Layer layer, const Tensor& x, const Tensor& kernel, const Tensor& bias) {
  return with_gradient(std::move(y), {kernel, bias, x},
                       [kept = std::move(layer)](const Tensor& dy, GradientSink& sink) {
                         const Tensor dz = kept.backward(dy, sink);
                         pull_through(kept.weights, dz, sink.destination(kLinearX));
                       });
}

Tensor apply(Layer layer, const Tensor& x, const Tensor& kernel, const Tensor& bias,
             Activation activation) {
  Tensor y = layer.forward(x, kernel, bias, activation);
  return traced(std::move(y), std::move(layer), x, kernel, bias);
}

}  // namespace

HiddenLayer hidden_layer(const Tensor& x, const Linear& layer, Activation activation) {
  Layer kept;
  Tensor y = kept.forward(x, layer.kernel, layer.bias, activation);
  if (kept.recomputed == Activation::kIdentity || !kept.derivative.defined())
    return {traced(std::move(y), std::move(kept), x, layer.kernel, layer.bias)};
  Tensor argument = std::exchange(kept.derivative, {});
  return {std::move(y), traced(std::move(argument), std::move(kept), x, layer.kernel, {}),
          layer.bias, activation};
}

Tensor linear(const Tensor& x, const Tensor& kernel, const Tensor& bias, Activation activation) {
  return apply({}, x, kernel, bias, activation);
}

Tensor transposed_linear(const Tensor& x, const Tensor& weights, const Tensor& bias,
                         Activation activation) {
  return apply({.transposed = true}, x, weights, bias, activation);
}

Tensor sparse_linear(const Tensor& x, const Tensor& kernel, const Tensor& bias) {
  return apply({.sparse = true}, x, kernel, bias, Activation::kIdentity);
}

Tensor joined_linear(const std::vector<Tensor>& parts, const Tensor& kernel, const Tensor& bias,
                     Activation activation) {
  Layer layer;
  Tensor y = layer.forward(concat(parts, -1), kernel, bias, activation);
  std::vector<Tensor> inputs = {kernel, bias};
  std::vector<int64_t> edges = {0};
  for (const Tensor& part : parts) {
    inputs.push_back(part);
    edges.push_back(edges.back() + part.dim(-1));
  }
  return with_gradient(std::move(y), inputs, [layer, edges](const Tensor& dy, GradientSink& sink) {
    const Tensor dz = layer.backward(dy, sink);
    for (int i = 0; i + 1 < std::ssize(edges); ++i) {
      pull_through(views::slice(layer.weights, 0, edges[i], edges[i + 1]), dz,
                   sink.destination(kLinearX + i));
    }
  });
}

}  // namespace tabiya
