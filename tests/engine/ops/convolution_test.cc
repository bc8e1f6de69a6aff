#include "tabiya/engine/ops/convolution.h"

#include "tabiya/engine/autodiff/grad.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/batch_norm.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/ops/linear.h"
#include "tabiya/engine/ops/pixels.h"
#include "tabiya/engine/ops/reduce.h"
#include "tests/support/each_device.h"
#include "tests/support/gradients.h"

namespace tabiya::testing {
namespace {

/// A dense layer for each tap, on a padded and shifted image.
Tensor by_taps(const Tensors& inputs) {
  Tensor x = inputs[0];
  for (const int axis : {1, 2}) {
    const Tensor edge = Tensor::zeros(x.shape().with(axis, 1), x.dtype());
    x = concat({edge, x, edge}, axis);
  }
  Tensor y = Tensor::zeros({}, x.dtype());
  for (int64_t row = 0; row < 3; ++row) {
    for (int64_t column = 0; column < 3; ++column) {
      const Tensor shifted =
          slice(slice(x, 1, row, row + x.dim(1) - 2), 2, column, column + x.dim(2) - 2);
      y = y + linear(shifted, pick(pick(inputs[1], 0, row), 0, column));
    }
  }
  return y;
}

using ConvolutionOn = EachDevice;
ON_EACH_DEVICE(ConvolutionOn);

TEST_P(ConvolutionOn, IsTheSumOfItsTapsOverSeveralParts) {
  const ScopedThreads threads(1);
  const Tensors inputs = {noise(1, {40, 5, 7, 3}), noise(2, {3, 3, 3, 2})};
  const auto ours = [](const Tensors& x) { return convolution(x[0], x[1]); };
  EXPECT_TRUE(near(to_device(ours(on(inputs)), Device{}), by_taps(inputs), 1e-12));
  const Tensors got = grad([&](const Tensors& x) { return sum(square(ours(x))); }, on(inputs));
  const Tensors want = grad([](const Tensors& x) { return sum(square(by_taps(x))); }, inputs);
  for (const int i : {0, 1}) EXPECT_TRUE(near(to_device(got[i], Device{}), want[i], 1e-10));
}

Tensor normalized(const Tensors& x, int64_t groups, Activation activation) {
  return BatchMoments(x[0], groups).normalize(x[1], x[2], 1e-5, activation);
}

TEST(Convolution, TheLayersAroundItHaveTheirGradients) {
  CHECK_GRADIENT(normalized(x, 1, Activation::kIdentity), {4, 3, 2}, {2}, {2});
  CHECK_GRADIENT(normalized(x, 2, Activation::kMish), {4, 3, 2}, {2}, {2});
  CHECK_GRADIENT(pixel_mean(x[0]), {2, 3, 4});
  CHECK_GRADIENT(excite(x[0], x[1], x[2], Activation::kMish), {2, 3, 4}, {2, 8}, {2, 3, 4});
}

TEST(BatchMoments, ALargeMeanDoesNotSpoilTheVariance) {
  const Tensor x = noise(1, {16, 64, 3}, DType::kF32);
  EXPECT_TRUE(near(BatchMoments(x + 1000).variance(), BatchMoments(x).variance(), 1e-4));
}

TEST(Convolution, RefusesKernelsThatDoNotFit) {
  EXPECT_REFUSED(convolution(noise(1, {1, 4, 4, 3}), noise(1, {2, 2, 3, 1})), "an odd k");
  EXPECT_REFUSED(convolution(noise(1, {1, 4, 4, 3}), noise(1, {3, 3, 2, 1})), "kernel must be");
}

}  // namespace
}  // namespace tabiya::testing
