#include "tabiya/engine/nn/batch_norm.h"

#include <algorithm>
#include <cmath>

#include "tabiya/engine/autodiff/rule.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/batch_norm.h"
#include "tabiya/engine/ops/reduce.h"
#include "tabiya/engine/tensor/check.h"

namespace tabiya {
namespace {

constexpr double kMomentum = 0.99;

Tensor moved(const Tensor& average, const Tensor& towards, double momentum = kMomentum) {
  return detach(average) + (1 - momentum) * (towards - detach(average));
}

Tensor clamped(const Tensor& x, double low, double high) { return minimum(maximum(x, low), high); }

}  // namespace

BatchNorm::Affine BatchNorm::for_inference() const {
  Tensor scale = 1 / sqrt(detach(moving_variance) + kEpsilon);
  if (gamma.defined()) scale = scale * gamma;
  return {scale, beta - detach(moving_mean) * scale};
}

Tensor BatchNorm::train(const Tensor& x, BatchNorm& next, Activation activation) const {
  require_float("BatchNorm", "x", x, 2);
  require(ghost_size == 0 || (!renorm && x.dim(0) % ghost_size == 0),
          "BatchNorm: a ghost size of {} must divide the batch of {}, without renorm", ghost_size,
          x);
  const BatchMoments moments(x, ghost_size > 0 ? x.dim(0) / ghost_size : 1);
  const Tensor batch_mean = mean(moments.mean(), 0);
  const Tensor variance = mean(moments.variance(), 0);
  const Tensor scale =
      gamma.defined() ? gamma : Tensor::full(beta.shape(), 1, beta.dtype(), beta.device());
  next = *this;
  next.moving_mean = moved(moving_mean, batch_mean);
  if (!renorm) {
    const auto n = static_cast<double>(moments.count());
    next.moving_variance =
        moved(moving_variance, variance * (ghost_size > 0 ? 1 : n / std::max(n - 1, 1.0)));
    return moments.normalize(scale, beta, kEpsilon, activation);
  }

  const Tensor deviation = sqrt(variance + kEpsilon);
  const Tensor usual = maximum(detach(renorm_stddev), std::sqrt(kEpsilon));
  const Tensor r = clamped(deviation / usual, 1 / double{renorm->max_r}, renorm->max_r);
  const Tensor d =
      clamped((batch_mean - detach(renorm_mean)) / usual, -renorm->max_d, renorm->max_d);
  next.renorm_mean = moved(renorm_mean, batch_mean, renorm->momentum);
  next.renorm_stddev = moved(renorm_stddev, deviation, renorm->momentum);
  // Here the deviation is averaged, and not its square.
  const Tensor moving_deviation = moved(sqrt(detach(moving_variance) + kEpsilon), deviation);
  next.moving_variance = maximum(square(moving_deviation) - kEpsilon, 0);
  const Tensor shift = d * scale + beta;
  return moments.normalize(r * scale, shift, kEpsilon, activation);
}

}  // namespace tabiya
