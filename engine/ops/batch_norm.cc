#include "tabiya/engine/ops/batch_norm.h"

#include <functional>

#include "tabiya/engine/autodiff/rule.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/pixels.h"
#include "tabiya/engine/ops/reduce.h"
#include "tabiya/engine/tensor/check.h"
#include "tabiya/engine/tensor/views.h"

namespace tabiya {
namespace {

enum NormInput : uint8_t { kNormX, kNormScale, kNormBias };

/// The kernel's two results over all the images of each group: [groups, channels].
std::pair<Tensor, Tensor> group_sums(const kernel::PixelSums& inputs, int64_t groups) {
  const auto total = [&](const Tensor& by_image) {
    return sum(views::reshape(by_image, {by_image.dim(0) / groups, groups, by_image.dim(1)}), 0);
  };
  const auto [sums, products] = pixel_sums(inputs);
  return {total(sums), total(products)};
}

/// The gradient on a backend that fuses, given the inputs of its kernel.
void pull_fused(kernel::BatchNormBackward args, const Tensor& cotangent, GradientSink& sink) {
  args.dy = as_images(cotangent);
  args.dscale = views::empty_like(args.mean);
  args.dbias = views::empty_like(args.mean);
  args.dx = as_images(sink.destination(kNormX));
  backend_of(cotangent).run(args);
  if (sink.wants(kNormScale)) sink.add(kNormScale, sum(args.dscale, 0));
  if (sink.wants(kNormBias)) sink.add(kNormBias, sum(args.dbias, 0));
}

}  // namespace

BatchMoments::BatchMoments(const Tensor& x, int64_t groups) : x_(x) {
  require_float("batch norm", "x", x, 2);
  require(x.size() > 0 && groups > 0 && x.dim(0) % groups == 0,
          "batch norm: {} cannot be cut into {} groups", x, groups);
  images_ = as_images(detach(x));
  count_ = x.size() / x.dim(-1) / groups;
  if (Backend& backend = backend_of(x); backend.fuses()) {
    mean_ = Tensor::empty({groups, x.dim(-1)}, widened(x.dtype()), x.device());
    variance_ = views::empty_like(mean_);
    backend.run(kernel::ChannelMoments{images_, mean_, variance_});
    return;
  }
  // One pass gives both moments. Taken around the first image's mean, they do not cancel.
  const Tensor centre =
      pixel_sums({.x = views::slice(images_, 0, 0, groups)}).first / images_.dim(1);
  const auto [sums, squares] = group_sums({.x = images_, .centre = centre}, groups);
  const Tensor shift = sums / count_;
  mean_ = centre + shift;
  variance_ = maximum(squares / count_ - shift * shift, 0);
}

Tensor BatchMoments::normalize(const Tensor& scale, const Tensor& bias, double epsilon,
                               Activation activation) const {
  require_form("batch norm", "scale", scale, {x_.dim(-1)}, mean_.dtype());
  require_form("batch norm", "bias", bias, {x_.dim(-1)}, mean_.dtype());
  const Tensor inverse = 1 / sqrt(variance_ + epsilon);
  const Tensor factor = inverse * detach(scale);
  const Tensor offset = detach(bias) - mean_ * factor;
  const Destination y = {views::empty_like(images_)};
  const bool fuses = backend_of(x_).fuses();
  const bool keeps_derivative =
      !fuses && activation != Activation::kIdentity && is_traced(x_, scale, bias);
  const Tensor derivative = keeps_derivative ? views::empty_like(images_) : Tensor();
  backend_of(x_).run(kernel::ScaleChannels{.a = images_,
                                           .a_scale = factor,
                                           .offset = offset,
                                           .activation = activation,
                                           .y = y,
                                           .derivative = derivative});
  if (fuses) {
    const kernel::BatchNormBackward kept{.activation = activation,
                                         .x = images_,
                                         .mean = mean_,
                                         .inverse_deviation = inverse,
                                         .factor = factor,
                                         .offset = offset};
    return with_gradient(views::reshape(y.tensor, x_.shape()), {x_, scale, bias},
                         std::bind_front(pull_fused, kept));
  }
  return with_gradient(views::reshape(y.tensor, x_.shape()), {x_, scale, bias},
                       [x = images_, mean = mean_, n = count_, inverse, factor, derivative](
                           const Tensor& cotangent, GradientSink& sink) {
                         const Tensor dy = as_images(cotangent);
                         const auto [dbias, products] =
                             group_sums({x, mean, dy, derivative}, mean.dim(0));
                         const Tensor dscale = products * inverse;
                         if (sink.wants(kNormScale)) sink.add(kNormScale, sum(dscale, 0));
                         if (sink.wants(kNormBias)) sink.add(kNormBias, sum(dbias, 0));
                         if (!sink.wants(kNormX)) return;
                         const Tensor through_variance = dscale * inverse * factor / -n;
                         const Tensor rest = dbias * factor / -n - mean * through_variance;
                         const Destination dx = as_images(sink.destination(kNormX));
                         backend_of(dy).run(kernel::ScaleChannels{.a = dy,
                                                                  .a_derivative = derivative,
                                                                  .a_scale = factor,
                                                                  .b = x,
                                                                  .b_scale = through_variance,
                                                                  .offset = rest,
                                                                  .y = dx});
                       });
}

}  // namespace tabiya
