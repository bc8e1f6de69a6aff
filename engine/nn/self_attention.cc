// Where it pays, the projections are one matmul each way, on a joined copy of their
// weights. Attention reads its columns of the result, and writes its columns of the gradient.

#include <cmath>
#include <vector>

#include "tabiya/engine/autodiff/rule.h"
#include "tabiya/engine/backends/backend.h"
#include "tabiya/engine/backends/integer_matmuls.h"
#include "tabiya/engine/nn/transformer_ops.h"
#include "tabiya/engine/ops/attention.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/tensor/check.h"
#include "tabiya/engine/tensor/views.h"

namespace tabiya {
namespace {

constexpr std::string_view kOp = "self_attention";
/// The joined matrix is padded with zeros to whole vectors of this many columns.
constexpr int64_t kGpuColumnAlignment = 8;
constexpr int64_t kCpuColumnAlignment = 16;

/// A CPU gains by reading and quantizing x once, if x is much larger than the weights that it must
/// copy. Evaluation is left to plans, which pack each weight once.
bool joins_projections(const Tensor& x, const SelfAttentionLayers& layers) {
  constexpr int64_t kMinRowsPerInput = 16;
  if (x.device() != Device{}) return backend_of(x).fuses();
  return is_traced(x, layers.q.kernel) && (!is_half(x.dtype()) || IntegerMatmuls::are_enabled()) &&
         x.rank() == 3 && x.dim(0) * x.dim(1) >= kMinRowsPerInput * x.dim(2);
}

void copy_all(Backend& backend, std::span<const kernel::Copy> copies) {
  if (backend.fuses()) return backend.run(kernel::Copies{copies});
  for (const kernel::Copy& copy : copies)
    copy.x.defined() ? backend.run(copy) : backend.run(kernel::Fill{0, copy.out.tensor});
}

/// Returns x [kernels...] + [biases...]. It leaves the biases' gradients to attend(), where a
/// backend that fuses gets them without another pass.
Tensor project(const Tensor& x, const std::vector<Linear>& layers) {
  const int64_t in = x.dim(-1);
  std::vector<int64_t> edges = {0};
  for (const Linear& layer : layers) edges.push_back(edges.back() + layer.kernel.dim(1));
  const bool is_cpu = x.device() == Device{};
  const int64_t alignment = is_cpu ? kCpuColumnAlignment : kGpuColumnAlignment;
  const int64_t width = (edges.back() + alignment - 1) / alignment * alignment;

  const Tensor joined =
      Tensor::empty({in + 1, width}, is_cpu ? widened(x.dtype()) : x.dtype(), x.device());
  const Tensor weights = views::slice(joined, 0, 0, in);
  const Tensor bias = joined.view({width}, {1}, in * width);
  std::vector<kernel::Copy> copies = {{{}, {views::slice(joined, 1, edges.back(), width)}}};
  std::vector<Tensor> inputs = {x};
  for (size_t i = 0; i < layers.size(); ++i) {
    copies.push_back({layers[i].kernel, {views::slice(weights, 1, edges[i], edges[i + 1])}});
    copies.push_back({layers[i].bias, {views::slice(bias, 0, edges[i], edges[i + 1])}});
    inputs.push_back(layers[i].kernel);
  }
  const Tensor input = views::rows(x);
  Tensor y = Tensor::empty(x.shape().with(-1, width), x.dtype(), x.device());
  copy_all(backend_of(x), copies);
  backend_of(x).run(
      kernel::Matmul{.a = input, .b = weights, .bias = bias, .out = {views::rows(y)}});

  return with_gradient(
      std::move(y), inputs, [input, weights, edges](const Tensor& dy, GradientSink& sink) {
        Backend& backend = backend_of(dy);
        const Tensor dz = views::rows(dy);
        const Tensor dweights = Tensor::empty(weights.shape(), widened(dy.dtype()), dy.device());
        std::vector<kernel::Copy> parts;
        for (int i = 1; i < std::ssize(edges); ++i) {
          if (const Destination to = sink.destination(i))
            parts.push_back({views::slice(dweights, 1, edges[i - 1], edges[i]), to});
        }
        if (!parts.empty()) {
          backend.run(kernel::Matmul{.a = views::transpose(input), .b = dz, .out = {dweights}});
          copy_all(backend, parts);
        }
        if (const Destination dx = sink.destination(0)) {
          backend.run(
              kernel::Matmul{.a = dz, .b = views::transpose(weights), .out = views::rows(dx)});
        }
      });
}

Tensor attend(const Tensor& projected, const Tensor& bias, const SelfAttentionLayers& layers) {
  const int64_t inner = layers.q.kernel.dim(1);
  const Shape shape = {projected.dim(0), projected.dim(1), layers.heads, inner / layers.heads};
  const Shape scores = {shape[0], shape[2], shape[1], shape[1]};
  if (bias.defined()) {
    require_form(kOp, "the scores' bias", bias, scores, projected.dtype());
    require_on(kOp, projected.device(), bias);
  }
  const auto part = [shape, inner](const Tensor& all, int64_t index) {
    return all.view(shape, {shape[1] * all.dim(2), all.dim(2), shape[3], 1}, index * inner);
  };
  const bool fuses = backend_of(projected).fuses();
  const kernel::Attention forward{
      .q = part(projected, 0),
      .k = part(projected, 1),
      .v = part(projected, 2),
      .bias = views::dense(bias),
      .scale = 1 / std::sqrt(static_cast<double>(shape[3])),
      .out = Tensor::empty(shape, projected.dtype(), projected.device()),
      .weights = fuses ? Tensor() : Tensor::empty(scores, projected.dtype(), projected.device())};
  backend_of(projected).run(forward);

  enum Input : uint8_t { kProjected, kBias, kQBias, kKBias, kVBias };
  const kernel::AttentionBackward kept{.q = forward.q,
                                       .k = forward.k,
                                       .v = forward.v,
                                       .weights = forward.weights,
                                       .scale = forward.scale,
                                       .bias = fuses ? forward.bias : Tensor()};
  auto rule = [kept, part, inner, fuses, all = projected.shape()](const Tensor& dy,
                                                                  GradientSink& sink) {
    const Tensor dprojected = Tensor::empty(all, dy.dtype(), dy.device());
    kernel::AttentionBackward backward = kept;
    backward.dout = views::reshape(dy, kept.q.shape());
    backward.dq = {part(dprojected, 0)};
    backward.dk = {part(dprojected, 1)};
    backward.dv = {part(dprojected, 2)};
    backward.dbias = sink.destination(kBias);
    if (fuses) {
      backward.dq_sums = sink.destination(kQBias);
      backward.dk_sums = sink.destination(kKBias);
      backward.dv_sums = sink.destination(kVBias);
    }
    backend_of(dy).run(backward);
    backend_of(dy).run(kernel::Fill{0, views::slice(dprojected, 2, 3 * inner, all[2])});
    if (!fuses) {
      const Tensor sums = Tensor::empty({all[2]}, widened(dy.dtype()), dy.device());
      backend_of(dy).run(kernel::BiasBackward{.dy = views::rows(dprojected), .dbias = {sums}});
      for (int i = 0; i < 3; ++i) {
        if (const Destination to = sink.destination(kQBias + i))
          backend_of(dy).run(kernel::Copy{views::slice(sums, 0, i * inner, (i + 1) * inner), to});
      }
    }
    sink.add(kProjected, dprojected);
  };
  return with_gradient(views::reshape(forward.out, projected.shape().with(2, inner)),
                       {projected, bias, layers.q.bias, layers.k.bias, layers.v.bias},
                       std::move(rule));
}

}  // namespace

Tensor self_attention(const Tensor& x, const SelfAttentionLayers& layers,
                      FunctionRef<Tensor(const Tensor& side)> score_bias) {
  require_float(kOp, "x", x, 3);
  const Tensor& side = layers.side_kernel;
  if (!joins_projections(x, layers)) {
    // These are separate statements, since the compiler chooses the order in which arguments are
    // evaluated, and so the order of the tape.
    const Shape by_head = {x.dim(0), x.dim(1), layers.heads, -1};
    const Tensor bias = side.defined() ? score_bias(linear(x, side)) : Tensor();
    const Tensor queries = reshape(layers.q(x), by_head);
    const Tensor keys = reshape(layers.k(x), by_head);
    const Tensor values = reshape(layers.v(x), by_head);
    return reshape(attention(queries, keys, values, bias), x.shape().with(2, -1));
  }

  const int64_t inner = layers.q.kernel.dim(-1);
  require(x.rank() == 3 && layers.heads > 0 && inner % layers.heads == 0,
          "{}: x must be [batch, tokens, width], and {} heads must divide {}; found {}", kOp,
          layers.heads, inner, x);
  std::vector<Linear> all = {layers.q, layers.k, layers.v};
  for (const Linear& layer : all) {
    require_weight(kOp, "kernel", layer.kernel, {x.dim(2), inner}, x);
    if (layer.bias.defined()) require_weight(kOp, "bias", layer.bias, {inner}, x);
  }
  if (!side.defined()) return attend(project(x, all), {}, layers);
  require_weight(kOp, "side_kernel", side, {x.dim(2), side.dim(-1)}, x);
  all.push_back({side});
  const Tensor projected = project(x, all);
  return attend(projected, score_bias(slice(projected, 2, 3 * inner, 3 * inner + side.dim(1))),
                layers);
}

}  // namespace tabiya
