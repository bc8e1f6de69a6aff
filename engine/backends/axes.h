#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "tabiya/engine/tensor/tensor.h"

namespace tabiya {

/// The fewest axes that walk the first `leading` axes of some tensors together, innermost first.
/// There is at least one. The first tensor gives the sizes, and an absent one has strides of 0.
template <size_t kTensors, class T = Tensor>
struct Axes {
  struct Axis {
    int64_t size = 1;
    std::array<int64_t, kTensors> strides{};
  };

  std::array<Axis, Shape::kMaxRank> axes;
  int rank = 0;

  Axes(const std::array<const T*, kTensors>& tensors, int leading) {
    for (int index = leading - 1; index >= 0; --index) {
      Axis axis{.size = tensors[0]->dim(index)};
      if (axis.size == 1) continue;
      bool continues = rank > 0;
      for (size_t i = 0; i < kTensors; ++i) {
        if (tensors[i] != nullptr && tensors[i]->defined())
          axis.strides[i] = tensors[i]->strides()[index];
        continues = continues && axis.strides[i] == axes[rank - 1].strides[i] * axes[rank - 1].size;
      }
      if (continues) {
        axes[rank - 1].size *= axis.size;
      } else {
        axes[rank++] = axis;
      }
    }
    if (rank == 0) rank = 1;
  }
};

}  // namespace tabiya
