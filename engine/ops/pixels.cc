#include "tabiya/engine/ops/pixels.h"

#include "tabiya/engine/autodiff/rule.h"
#include "tabiya/engine/ops/activation.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/tensor/check.h"
#include "tabiya/engine/tensor/views.h"

namespace tabiya {
namespace {

enum Input : uint8_t { kX, kScale, kShift, kSkip };

void require_images(std::string_view op, const Tensor& x) {
  require_float(op, "x", x, 2);
  require(x.size() > 0, "{}: x must not be empty, found {}", op, x);
}

/// activation(skip + x * scale + shift), where `scale` and `shift` are [n, channels].
Tensor scale_and_add(const Tensor& x, const Tensor& scale, const Tensor& shift, const Tensor& skip,
                     Activation activation) {
  const Tensor images = as_images(x);
  const Tensor factor = views::dense(scale, widened(x.dtype()));
  const Destination y = {views::empty_like(images)};
  const bool keeps_derivative =
      activation != Activation::kIdentity && is_traced(x, scale, shift, skip);
  const Tensor derivative = keeps_derivative ? views::empty_like(images) : Tensor();
  backend_of(x).run(kernel::ScaleChannels{.a = images,
                                          .a_scale = factor,
                                          .b = as_images(skip),
                                          .offset = views::dense(shift, factor.dtype()),
                                          .activation = activation,
                                          .y = y,
                                          .derivative = derivative});
  return with_gradient(
      views::reshape(y.tensor, x.shape()), {x, scale, shift, skip},
      [images, factor, derivative](const Tensor& cotangent, GradientSink& sink) {
        const Tensor dy = as_images(cotangent);
        const auto [dshift, dscale] = pixel_sums({.x = images, .dy = dy, .derivative = derivative});
        if (sink.wants(kScale)) sink.add(kScale, cast(dscale, dy.dtype()));
        if (sink.wants(kShift)) sink.add(kShift, cast(dshift, dy.dtype()));
        const Tensor ones = Tensor::full({1, dy.dim(2)}, 1, factor.dtype(), dy.device());
        for (const Input input : {kX, kSkip}) {
          const Destination to = as_images(sink.destination(input));
          if (!to) continue;
          backend_of(dy).run(kernel::ScaleChannels{.a = dy,
                                                   .a_derivative = derivative,
                                                   .a_scale = input == kX ? factor : ones,
                                                   .y = to});
        }
      });
}

}  // namespace

Tensor as_images(const Tensor& x) {
  if (!x.defined()) return x;
  return views::reshape(x, {x.dim(0), x.size() / x.dim(0) / x.dim(-1), x.dim(-1)});
}

std::pair<Tensor, Tensor> pixel_sums(kernel::PixelSums inputs) {
  const Tensor& x = inputs.x;
  inputs.sums = Tensor::empty({x.dim(0), x.dim(2)}, widened(x.dtype()), x.device());
  inputs.products = views::empty_like(inputs.sums);
  backend_of(x).run(inputs);
  return {inputs.sums, inputs.products};
}

Tensor pixel_mean(const Tensor& x) {
  require_images("pixel mean", x);
  const Tensor images = as_images(x);
  return with_gradient(cast(pixel_sums({.x = images}).first / images.dim(1), x.dtype()), {x},
                       [shape = images.shape()](const Tensor& dy, GradientSink& sink) {
                         const Tensor each = views::reshape(dy / shape[1], shape.with(1, 1));
                         backend_of(dy).run(kernel::Copy{views::broadcast(each, shape),
                                                         as_images(sink.destination(kX))});
                       });
}

Tensor excite(const Tensor& x, const Tensor& gates, const Tensor& skip, Activation activation) {
  require_images("excite", x);
  const int64_t channels = x.dim(-1);
  require_form("excite", "gates", gates, {x.dim(0), 2 * channels}, x.dtype());
  require_form("excite", "skip", skip, x.shape(), x.dtype());
  if (!backend_of(x).fuses()) {
    const Tensor scale = activate(slice(gates, 1, 0, channels), Activation::kSigmoid);
    return scale_and_add(x, scale, slice(gates, 1, channels, 2 * channels), skip, activation);
  }
  const kernel::ExciteBackward kept{activation, as_images(x), views::dense(gates), as_images(skip)};
  const Tensor y = views::empty_like(x);
  backend_of(x).run(kernel::Excite{activation, kept.x, kept.gates, kept.skip, as_images(y)});
  return with_gradient(y, {x, gates, skip}, [kept](const Tensor& dy, GradientSink& sink) {
    kernel::ExciteBackward backward = kept;
    backward.dy = as_images(dy);
    backward.dx = as_images(sink.destination(0));
    backward.dgates = sink.destination(1);
    backward.dskip = as_images(sink.destination(2));
    backend_of(dy).run(backward);
  });
}

Tensor gate(const Tensor& x, const Tensor& factor, const Tensor& offset) {
  require_images("gate", x);
  require_weight("gate", "factor", factor, x.shape().without(0), x);
  require_weight("gate", "offset", offset, factor.shape(), x);
  // The batch is taken as one image, with a pixel for each entry.
  const Shape image = {1, x.dim(0), factor.size()};
  const auto row = [&](const Tensor& weight) {
    return views::reshape(views::dense(weight, widened(x.dtype())), image.without(1));
  };
  const kernel::ScaleChannels forward{.a = views::reshape(x, image),
                                      .a_scale = row(factor),
                                      .offset = row(offset),
                                      .y = {Tensor::empty(image, x.dtype(), x.device())}};
  backend_of(x).run(forward);
  return with_gradient(
      views::reshape(forward.y.tensor, x.shape()), {x, factor, offset},
      [input = forward.a, scale = forward.a_scale](const Tensor& cotangent, GradientSink& sink) {
        const Tensor dy = views::reshape(cotangent, input.shape());
        const auto [dx, mode] = sink.destination(kX);
        const Destination scaled = {views::reshape(dx, dy.shape()), mode};
        kernel::PixelSums sums{.x = input, .dy = dy};
        if (backend_of(dy).fuses()) {
          sums.scale = scale;
          sums.scaled = scaled;
        } else if (scaled) {
          backend_of(dy).run(kernel::ScaleChannels{.a = dy, .a_scale = scale, .y = scaled});
        }
        const auto [doffset, dfactor] = pixel_sums(sums);
        sink.add(kScale, views::reshape(dfactor, cotangent.shape().without(0)));
        sink.add(kShift, views::reshape(doffset, cotangent.shape().without(0)));
      });
}

}  // namespace tabiya
