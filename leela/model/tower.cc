#include "tabiya/leela/model/tower.h"

#include "tabiya/engine/ops/activation.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/convolution.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/ops/pixels.h"
#include "tabiya/leela/records/batch.h"

namespace tabiya::leela {

Tensor convolve(const Tensor& x, const Tensor& kernel, const Tensor& bias, Nonlinearity f) {
  const int64_t n = x.dim(0);
  return reshape(convolution(reshape(x, {n, 8, 8, -1}), kernel, bias, elementwise(f)),
                 {n, kSquares, -1});
}

ConvBlock ConvBlock::create(const TowerSpec& tower, const Options& options,
                            const Initializer& init) {
  const auto vector_of = [&](float value, bool is_there = true) {
    return is_there ? init.constant({options.out}, value) : Tensor();
  };
  return {.kernel = init.convolution(options.size, options.in, options.out),
          .norm = {.gamma = vector_of(1, options.has_gamma || tower.all_gammas),
                   .beta = vector_of(0),
                   .moving_mean = vector_of(0),
                   .moving_variance = vector_of(1),
                   .renorm_mean = vector_of(0, tower.renorm.has_value()),
                   .renorm_stddev = vector_of(1, tower.renorm.has_value()),
                   .ghost_size = tower.virtual_batch_size,
                   .renorm = tower.renorm}};
}

ConvBlock ConvBlock::folded() const {
  const auto [scale, offset] = norm.for_inference();
  return {.kernel = kernel * scale, .folded_bias = offset};
}

Tensor ConvBlock::operator()(const Tensor& x, Nonlinearity f, TrainingPass* pass) const {
  if (folded_bias.defined()) return convolve(x, kernel, folded_bias, f);
  if (pass == nullptr) return folded()(x, f, pass);
  return pass->normalize(norm, convolve(x, kernel), elementwise(f));
}

Tensor SqueezeExcitation::operator()(const Tensor& x, const Tensor& skip, Nonlinearity f) const {
  return excite(x, dense2(activated(dense1, pixel_mean(x), f)), skip, elementwise(f));
}

Tensor Residual::operator()(const Tensor& x, Nonlinearity f, TrainingPass* pass) const {
  const Tensor y = conv2(conv1(x, f, pass), Nonlinearity::kNone, pass);
  return se ? (*se)(y, x, f) : activate(x + y, elementwise(f));
}

Tower Tower::create(const TowerSpec& spec, const Initializer& init) {
  const int64_t width = spec.filters;
  Tower tower = {ConvBlock::create(spec, {.in = kPlanes, .out = width, .has_gamma = true},
                                   init.child("input"))};
  for (int64_t i = 0; i < spec.num_blocks; ++i) {
    const Initializer own = init.child("residual" + std::to_string(i));
    Residual block = {
        ConvBlock::create(spec, {.in = width, .out = width}, own.child("1")),
        ConvBlock::create(spec, {.in = width, .out = width, .has_gamma = true}, own.child("2"))};
    if (spec.se_channels > 0) {
      block.se = {own.dense("se1", width, spec.se_channels),
                  own.dense("se2", spec.se_channels, 2 * width)};
    }
    tower.blocks.push_back(std::move(block));
  }
  return tower;
}

}  // namespace tabiya::leela
