#include "tabiya/engine/ops/layer_norm.h"

#include "tabiya/engine/autodiff/rule.h"
#include "tabiya/engine/backends/backend.h"
#include "tabiya/engine/nn/transformer_ops.h"
#include "tabiya/engine/tensor/check.h"
#include "tabiya/engine/tensor/views.h"

namespace tabiya {
namespace {

/// Checks the weights, and makes the outputs that the gradient needs if `is_kept` is set.
kernel::LayerNorm prepare(std::string_view op, const Tensor& x, const Tensor& branch,
                          double branch_scale, const Tensor& scale, const Tensor& bias,
                          double epsilon, bool is_kept) {
  require_weight(op, "scale", scale, {x.dim(-1)}, x);
  require_weight(op, "bias", bias, {x.dim(-1)}, x);
  require(epsilon >= 0, "{}: epsilon must not be negative, found {}", op, epsilon);

  const DType wide = widened(x.dtype());
  kernel::LayerNorm forward{.x = views::rows(x),
                            .branch = views::rows(branch),
                            .branch_scale = branch_scale,
                            .scale = views::dense(scale, wide),
                            .bias = views::dense(bias, wide),
                            .epsilon = epsilon,
                            .y = views::rows(views::empty_like(x))};
  if (!is_kept) return forward;
  forward.inverse_deviation = Tensor::empty({forward.x.dim(0)}, wide, x.device());
  if (backend_of(x).fuses() && !branch.defined()) {
    forward.mean = views::empty_like(forward.inverse_deviation);
  } else {
    forward.normalized = views::empty_like(forward.x);
  }
  return forward;
}

/// The backward kernel's arguments that the forward pass leaves.
kernel::LayerNormBackward kept_by(const kernel::LayerNorm& forward) {
  return {.normalized = forward.mean.defined() ? forward.x : forward.normalized,
          .inverse_deviation = forward.inverse_deviation,
          .scale = forward.scale,
          .branch_scale = forward.branch_scale,
          .mean = forward.mean,
          .shift = forward.shift};
}

Tensor normalize(std::string_view op, const Tensor& x, const Tensor& branch, double branch_scale,
                 const Tensor& scale, const Tensor& bias, double epsilon) {
  const kernel::LayerNorm forward =
      prepare(op, x, branch, branch_scale, scale, bias, epsilon, is_traced(x, branch, scale, bias));
  backend_of(x).run(forward);
  auto rule = [kept = kept_by(forward)](const Tensor& dy, GradientSink& sink) {
    kernel::LayerNormBackward backward = kept;
    backward.dy = views::rows(dy);
    backward.dx = views::rows(sink.destination(0));
    backward.dbranch = views::rows(sink.destination(1));
    backward.dscale = sink.destination(2);
    backward.dbias = sink.destination(3);
    backend_of(dy).run(backward);
  };
  return with_gradient(views::reshape(forward.y, x.shape()), {x, branch, scale, bias},
                       std::move(rule));
}

Tensor add_and_normalize(const Tensor& x, const HiddenLayer& before, const Linear& layer,
                         double branch_scale, const LayerNorm& norm) {
  constexpr std::string_view kOp = "residual_linear_norm";
  const Tensor& hidden = before.value;
  require_float(kOp, "x", x, 1);
  Backend& backend = backend_of(x);
  if (!backend.fuses()) return norm.residual(x, layer(hidden), branch_scale);

  require_float(kOp, "hidden", hidden, 1);
  require_form(kOp, "hidden", hidden, x.shape().with(-1, hidden.dim(-1)), x.dtype());
  require_on(kOp, x.device(), hidden);
  require_weight(kOp, "kernel", layer.kernel, {hidden.dim(-1), x.dim(-1)}, x);
  if (layer.bias.defined()) require_weight(kOp, "bias", layer.bias, {x.dim(-1)}, x);

  // The matmul adds x, and the norm adds the layer's bias.
  const Tensor input = views::rows(hidden);
  const Tensor weights = views::matrices(layer.kernel);
  const Tensor sum = views::rows(views::empty_like(x));
  const Tensor& source = before.argument.defined() ? before.argument : hidden;
  const bool is_kept =
      is_traced(x, source, before.bias, layer.kernel, layer.bias, norm.scale, norm.bias);
  kernel::LayerNorm forward =
      prepare(kOp, sum, {}, branch_scale, norm.scale, norm.bias, norm.epsilon, is_kept);
  forward.shift = views::dense(layer.bias, widened(x.dtype()));
  backend.run(kernel::Matmul{
      .a = input, .b = weights, .scale = branch_scale, .out = {sum}, .residual = views::rows(x)});
  backend.run(forward);

  enum Input : uint8_t { kX, kSource, kKernel, kShift, kScale, kBias, kHiddenBias };
  auto rule = [kept = kept_by(forward), input, weights, argument = detach(before.argument),
               activation = before.activation](const Tensor& dy, GradientSink& sink) {
    const Tensor dsum = views::empty_like(kept.normalized);
    kernel::LayerNormBackward backward = kept;
    backward.dy = views::rows(dy);
    backward.dx = {dsum};
    backward.dscale = sink.destination(kScale);
    backward.dbias = sink.destination(kBias);
    backward.dshift = sink.destination(kShift);
    backend_of(dy).run(backward);
    const auto multiply = [&](const Tensor& a, const Tensor& b, const Destination& out) {
      if (out)
        backend_of(dy).run(kernel::Matmul{.a = a, .b = b, .scale = kept.branch_scale, .out = out});
    };
    multiply(views::transpose(input), dsum, sink.destination(kKernel));
    if (!argument.defined()) {
      multiply(dsum, views::transpose(weights), views::rows(sink.destination(kSource)));
    } else if (sink.wants(kSource) || sink.wants(kHiddenBias)) {
      const Tensor dz = views::empty_like(argument);
      backend_of(dy).run(kernel::HiddenGradient{activation, dsum, weights, kept.branch_scale,
                                                argument, dz, sink.destination(kHiddenBias)});
      sink.add(kSource, dz);
    }
    sink.add(kX, views::reshape(dsum, dy.shape()));
  };
  return with_gradient(views::reshape(forward.y, x.shape()),
                       {x, source, layer.kernel, layer.bias, norm.scale, norm.bias, before.bias},
                       std::move(rule));
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Tensor& scale, const Tensor& bias, double epsilon) {
  require_float("layer_norm", "x", x, 1);
  return normalize("layer_norm", x, {}, 0, scale, bias, epsilon);
}

Tensor residual_layer_norm(const Tensor& x, const Tensor& branch, double branch_scale,
                           const Tensor& scale, const Tensor& bias, double epsilon) {
  require_float("residual_layer_norm", "x", x, 1);
  require_form("residual_layer_norm", "branch", branch, x.shape(), x.dtype());
  require_on("residual_layer_norm", x.device(), branch);
  return normalize("residual_layer_norm", x, branch, branch_scale, scale, bias, epsilon);
}

Tensor residual_linear_norm(const Tensor& x, const Tensor& hidden, const Linear& layer,
                            double branch_scale, const LayerNorm& norm) {
  return add_and_normalize(x, {hidden}, layer, branch_scale, norm);
}

Tensor feed_forward_norm(const Tensor& x, const Linear& first, Activation activation,
                         const Linear& second, double branch_scale, const LayerNorm& norm) {
  return add_and_normalize(x, hidden_layer(x, first, activation), second, branch_scale, norm);
}

}  // namespace tabiya
