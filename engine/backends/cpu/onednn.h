#pragma once

// All use of oneDNN. It always runs on the calling thread.

#include "tabiya/engine/backends/cpu/simd/simd.h"
#include "tabiya/engine/backends/cpu/staging.h"

namespace tabiya::cpu {

/// One side of a product, as it is stored.
struct Factor {
  Tile tile;
  bool transposed = false;

  int64_t rows() const { return transposed ? tile.cols : tile.rows; }
  int64_t cols() const { return transposed ? tile.rows : tile.cols; }
  Factor part(const simd::Region& r) const {
    return {tile.part(transposed ? simd::Region{r.col, r.cols, r.row, r.rows} : r), transposed};
  }
};

namespace onednn {

/// Call it before anything else here.
void cap_at_avx2();
bool has_bf16();

/// c = a b, for factors that are both f32, or both bf16 if has_bf16(). No side may be empty.
void multiply(const Factor& a, const Factor& b, const simd::Matrix<float>& c, Write mode);

}  // namespace onednn
}  // namespace tabiya::cpu
