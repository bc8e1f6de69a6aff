#include "tabiya/leela/model/layers.h"

#include <cmath>

#include "tabiya/engine/nn/transformer_ops.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/ops/softmax.h"

namespace tabiya::leela {
namespace {

Tensor finish(const Tensor& x, Nonlinearity f) {
  return f == Nonlinearity::kSoftmax ? softmax(x) : x;
}

}  // namespace

Activation elementwise(Nonlinearity f) {
  switch (f) {
    case Nonlinearity::kMish:
      return Activation::kMish;
    case Nonlinearity::kRelu:
      return Activation::kRelu;
    case Nonlinearity::kTanh:
      return Activation::kTanh;
    case Nonlinearity::kSigmoid:
      return Activation::kSigmoid;
    case Nonlinearity::kSelu:
      return Activation::kSelu;
    case Nonlinearity::kSwish:
      return Activation::kSwish;
    case Nonlinearity::kReluSquared:
      return Activation::kReluSquared;
    case Nonlinearity::kNone:
    case Nonlinearity::kSoftmax:
      break;
  }
  return Activation::kIdentity;
}

Initializer::Initializer(const ModelSpec& model, std::optional<RandomKey> key)
    : key_(key),
      deep_gain_(
          model.tower() != nullptr ? 1 : std::pow(8.0 * static_cast<double>(model.depth()), -0.25)),
      is_glorot_(model.has_single_heads()) {}

Initializer Initializer::child(std::string_view name) const {
  Initializer result = *this;
  if (key_) result.key_ = key_->split(name);
  return result;
}

Initializer Initializer::smolgen_child() const {
  Initializer result = child("smolgen");
  result.is_uniform_ = is_glorot_;
  return result;
}

Linear Initializer::make(std::string_view name, Linear::Options options) const {
  if (is_glorot_ && !options.variance)
    options.variance = 2 / static_cast<double>(options.in + options.out);
  if (key_ && is_uniform_) {
    const auto limit = static_cast<float>(std::sqrt(3 * *options.variance));
    return {.kernel = random_uniform(key_->split(name), {options.in, options.out}, -limit, limit),
            .bias = options.bias ? constant({options.out}, 0) : Tensor()};
  }
  if (key_) return Linear::create(options, key_->split(name));
  return {.kernel = constant({options.in, options.out}, 0),
          .bias = options.bias ? constant({options.out}, 0) : Tensor()};
}

Linear Initializer::dense(std::string_view name, int64_t in, int64_t out) const {
  return make(name, {.in = in, .out = out});
}

Linear Initializer::unbiased(std::string_view name, int64_t in, int64_t out) const {
  return make(name, {.in = in, .out = out, .bias = false});
}

Linear Initializer::deep(std::string_view name, int64_t in, int64_t out) const {
  return make(name,
              {.in = in, .out = out, .variance = deep_gain_ * 2 / static_cast<double>(in + out)});
}

Tensor Initializer::convolution(int64_t size, int64_t in, int64_t out) const {
  const Shape shape = {size, size, in, out};
  if (!key_) return constant(shape, 0);
  const double variance = 2 / static_cast<double>(size * size * (in + out));
  return random_truncated_normal(*key_, shape, static_cast<float>(std::sqrt(variance)));
}

LayerNorm Initializer::norm(int64_t width, double epsilon) const {
  return {.scale = constant({width}, 1), .bias = constant({width}, 0), .epsilon = epsilon};
}

Tensor Initializer::constant(const Shape& shape, float value) const {
  return key_ ? Tensor::full(shape, value) : broadcast_to(Tensor::full({}, value), shape);
}

double branch_scale(const ModelSpec& model) {
  return std::pow(2.0 * static_cast<double>(model.depth()), -0.25);
}

Tensor activated(const Linear& layer, const Tensor& x, Nonlinearity f) {
  return finish(layer(x, elementwise(f)), f);
}

Tensor FeedForward::residual(const Tensor& x, double branch_scale, const LayerNorm& norm) const {
  if (activation == Nonlinearity::kSoftmax)
    return residual_linear_norm(x, hidden(x), linear2, branch_scale, norm);
  return feed_forward_norm(x, linear1, elementwise(activation), linear2, branch_scale, norm);
}

Tensor joined_activated(const Linear& layer, const std::vector<Tensor>& parts, Nonlinearity f) {
  return finish(joined_linear(parts, layer.kernel, layer.bias, elementwise(f)), f);
}

Tensor flat_activated(const Linear& layer, const Tensor& x, Nonlinearity f) {
  return finish(reshape(layer(x, elementwise(f)), {x.dim(0), -1}), f);
}

FeedForward FeedForward::create(int64_t width, int64_t hidden, Nonlinearity f,
                                const Initializer& init) {
  return {.linear1 = init.deep("linear1", width, hidden),
          .linear2 = init.deep("linear2", hidden, width),
          .activation = f};
}

}  // namespace tabiya::leela
