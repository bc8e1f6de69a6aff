#pragma once

#include <cstdint>
#include <optional>

#include "tabiya/engine/tensor/activation.h"
#include "tabiya/engine/tensor/tensor.h"

namespace tabiya {

/// Batch renormalization's limits on its two corrections, and the momentum of the averages that
/// they correct towards.
struct Renorm {
  float max_r = 1;
  float max_d = 0;
  float momentum = 0.99F;

  friend bool operator==(const Renorm&, const Renorm&) = default;
};

/// Normalizes each channel over the batch, as Keras does. The input and output are
/// [n, ..., channels].
struct BatchNorm {
  static constexpr double kEpsilon = 1e-5;

  Tensor gamma;  ///< [channels], like all the rest; or undefined, for 1.
  Tensor beta;

  // Statistics: train() gives their next values, and no gradient reaches them.
  Tensor moving_mean;
  Tensor moving_variance;
  Tensor renorm_mean;  ///< This and renorm_stddev exist only with `renorm`.
  Tensor renorm_stddev;

  int64_t ghost_size = 0;  ///< If positive, groups of that size are normalized separately.
  std::optional<Renorm> renorm;

  static void children(auto& self, auto&& visit) {
    visit("gamma", self.gamma);
    visit("beta", self.beta);
    statistics(self, visit);
  }
  /// Lists the children that are not parameters. See statistic_paths().
  static void statistics(auto& self, auto&& visit) {
    visit("moving_mean", self.moving_mean);
    visit("moving_variance", self.moving_variance);
    visit("renorm_mean", self.renorm_mean);
    visit("renorm_stddev", self.renorm_stddev);
  }

  /// In inference the layer is x * scale + offset, which the layer before it can absorb.
  struct Affine {
    Tensor scale;
    Tensor offset;
  };
  Affine for_inference() const;

  /// Normalizes by the batch's own moments. `next` gets this layer with its statistics moved
  /// towards those.
  Tensor train(const Tensor& x, BatchNorm& next,
               Activation activation = Activation::kIdentity) const;
};

}  // namespace tabiya
