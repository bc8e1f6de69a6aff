#pragma once

// The layers that the embedding, the encoder and the heads share.

#include <optional>
#include <string_view>

#include "tabiya/engine/nn/layer_norm.h"
#include "tabiya/engine/nn/linear.h"
#include "tabiya/leela/spec/model_spec.h"

namespace tabiya::leela {

/// The epsilon of layer norms. lc0 does not store it, and assumes this value.
inline constexpr double kNormEpsilon = 1e-3;

/// Makes a model's layers. Keys are split by name, so a new head leaves the initial values of all
/// else alone. Without a key it makes an outline: parameters that have the right shapes but no
/// storage.
class Initializer {
 public:
  Initializer(const ModelSpec& model, std::optional<RandomKey> key);

  Initializer child(std::string_view name) const;
  /// Returns a child initializer for smolgen, whose weights the older bodies draw uniformly.
  Initializer smolgen_child() const;

  Linear dense(std::string_view name, int64_t in, int64_t out) const;
  Linear unbiased(std::string_view name, int64_t in, int64_t out) const;
  /// Makes a layer on a residual branch, which DeepNorm initializes with smaller weights.
  Linear deep(std::string_view name, int64_t in, int64_t out) const;
  /// A kernel [size, size, in, out].
  Tensor convolution(int64_t size, int64_t in, int64_t out) const;
  LayerNorm norm(int64_t width, double epsilon = kNormEpsilon) const;
  Tensor constant(const Shape& shape, float value) const;

 private:
  Linear make(std::string_view name, Linear::Options options) const;

  std::optional<RandomKey> key_;
  double deep_gain_;
  bool is_glorot_;  ///< Variances are 2 / (in + out), and not 1 / in.
  bool is_uniform_ = false;
};

/// DeepNorm's factor on each residual branch.
double branch_scale(const ModelSpec& model);

/// The part of `f` that works element by element.
Activation elementwise(Nonlinearity f);

/// f(layer(x)), fused where f works element by element.
Tensor activated(const Linear& layer, const Tensor& x, Nonlinearity f);
/// The same as activated(), for an input whose parts are concatenated along their last axis.
Tensor joined_activated(const Linear& layer, const std::vector<Tensor>& parts, Nonlinearity f);
/// Applies f to layer(x), flattened to one row per position: [n, 64, in] -> [n, 64 * out].
Tensor flat_activated(const Linear& layer, const Tensor& x, Nonlinearity f);

/// [..., width] -> [..., width]
struct FeedForward {
  Linear linear1;
  Linear linear2;
  Nonlinearity activation;

  static FeedForward create(int64_t width, int64_t hidden, Nonlinearity f, const Initializer& init);

  static void children(auto& self, auto&& visit) {
    visit("linear1", self.linear1);
    visit("linear2", self.linear2);
  }

  /// Returns the input of `linear2`, which the caller joins with its residual.
  Tensor hidden(const Tensor& x) const { return activated(linear1, x, activation); }
  /// norm(x + branch_scale * linear2(hidden(x)))
  Tensor residual(const Tensor& x, double branch_scale, const LayerNorm& norm) const;
};

/// Puts one more segment in a child's path. Selectors in existing configs match upstream's paths,
/// which have levels that hold nothing else.
template <class Child>
struct Under {
  std::string_view name;
  Child child;

  static void children(auto& self, auto&& visit) { visit(self.name, self.child); }
};

template <class Child>
Under<Child> under(std::string_view name, Child&& child) {
  return {name, std::forward<Child>(child)};
}

}  // namespace tabiya::leela
