#pragma once

// Sums over rows go in two stages, so that they need no atomics: each block leaves a row of partial
// sums, and a second kernel adds those rows in order.

#include "tabiya/engine/backends/cuda/library/rows.cuh"

namespace tabiya::cuda {

/// The shared memory that store_block_sums() needs. It is enough for fold() too.
inline constexpr size_t kBlockSumBytes = kThreads * kPack * sizeof(float);

/// Each lane holds the sums of N neighbouring columns over the rows of its group. This adds the
/// groups up, and writes the first `count` columns. The whole block must call it.
template <class W, int N>
TABIYA_DEVICE void store_block_sums(const Pack<W, N>& sums, int lanes, int64_t count, W* to) {
  shared<Pack<W, N>>()[threadIdx.x] = sums;
  __syncthreads();
  const int width = lanes * N;
  for (int column = threadIdx.x; column < width && column < count; column += kThreads) {
    W total = 0;
    for (int at = column; at < kThreads * N; at += width) total += shared<W>()[at];
    to[column] = total;
  }
  __syncthreads();
}

/// Adds up the rows of `partial` [parts, n] into `first`, and those of the array of that shape
/// behind it into `second`. Both are optional.
template <class W>
void finish_column_sums(Stream& stream, const W* partial, int64_t parts, int64_t n,
                        const Elements& first, const Elements& second = {});

}  // namespace tabiya::cuda
