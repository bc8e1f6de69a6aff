#pragma once

#include <cstdint>

#include "tabiya/engine/ops/layer_norm.h"

namespace tabiya {

/// Normalizes the last axis: [..., width] -> [..., width].
struct LayerNorm {
  struct Options {
    int64_t width = 0;
    double epsilon = 1e-5;
  };

  Tensor scale;  ///< [width], at first 1.
  Tensor bias;   ///< [width], at first 0.
  double epsilon = 0;

  static LayerNorm create(const Options& options) {
    return {.scale = Tensor::full({options.width}, 1),
            .bias = Tensor::zeros({options.width}),
            .epsilon = options.epsilon};
  }

  static void children(auto& self, auto&& visit) {
    visit("scale", self.scale);
    visit("bias", self.bias);
  }

  Tensor operator()(const Tensor& x) const { return layer_norm(x, scale, bias, epsilon); }

  /// The norm of x + branch_scale * branch.
  Tensor residual(const Tensor& x, const Tensor& branch, double branch_scale = 1) const {
    return residual_layer_norm(x, branch, branch_scale, scale, bias, epsilon);
  }
};

}  // namespace tabiya
