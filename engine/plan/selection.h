#pragma once

#include <vector>

#include "tabiya/engine/plan/recording.h"

namespace tabiya::plan {

/// A tensor whose elements are computed one at a time, on request. Each is a sum of dot products of
/// earlier tensors, which replaces the last matmul or convolution and whatever rearranges it.
struct Selection {
  /// Consecutive elements, which start `offset` after the first one of an operand.
  struct Run {
    int32_t operand;
    int32_t offset;
  };
  struct Dot {
    Run a;
    Run b;
    int32_t count;
    float scale;
  };

  std::vector<Tensor> operands;
  std::vector<Dot> dots;
  std::vector<int32_t> starts;  ///< Element i is the sum of dots [starts[i], starts[i + 1]).

  static Selection of(const Recording& recording, const Tensor& x);
};

}  // namespace tabiya::plan
