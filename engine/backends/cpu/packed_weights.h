#pragma once

#include "tabiya/engine/backends/cpu/simd/packed.h"
#include "tabiya/engine/tensor/allocator.h"

namespace tabiya::cpu {

/// The right operand of simd::PackedMatmul, with its memory.
class PackedWeights {
 public:
  /// `weights` is contiguous f32 [count, K, columns] with K > 0, and is multiplied by `scale`. The
  /// bias is optional. A column with a NaN or an infinity gives results that are not finite.
  PackedWeights(const Tensor& weights, double scale, const Tensor& bias, simd::WordType type);

  const simd::PackedColumns& columns() const { return columns_; }
  int64_t bytes() const { return columns_.count * columns_.words * columns_.padded_cols * 4; }

 private:
  Block block_;
  simd::PackedColumns columns_{};
};

}  // namespace tabiya::cpu
