#pragma once

#include "tabiya/engine/tensor/tensor.h"

namespace tabiya {

/// Keeps f16 gradients in range: multiply the loss by `factor`, and give that to the optimizer,
/// which divides it out. The scale is updated on the device, so the host never waits for a step.
struct LossScale {
  static constexpr double kInitialFactor = 1 << 16;
  static constexpr double kMin = 1;
  static constexpr double kMax = 1 << 24;
  static constexpr int64_t kStepsToGrow = 2000;

  Tensor factor;      ///< f32 []: a power of two from kMin to kMax.
  Tensor good_steps;  ///< i64 []: steps since the last skip or chance to grow.

  static LossScale create(double factor, int64_t good_steps, Device device);

  static void children(auto& self, auto&& visit) {
    visit("factor", self.factor);
    visit("good_steps", self.good_steps);
  }

  /// The next scale: halved if the step was `skipped` (bool []), and doubled after kStepsToGrow
  /// that were not.
  LossScale after(const Tensor& skipped) const;
};

}  // namespace tabiya
