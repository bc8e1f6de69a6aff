#pragma once

// A block works on several rows side by side. Each row is shared by a power-of-two number of
// threads, called lanes. All folds (reductions) take a fixed order, so they are deterministic.

#include "tabiya/engine/backends/cuda/library/elements.cuh"

namespace tabiya::cuda {

inline constexpr unsigned kWholeWarp = 0xffffffff;

struct Plus {
  template <class W>
  TABIYA_DEVICE W operator()(W a, W b) const {
    return a + b;
  }
};

/// The maximum, ignoring a NaN.
struct Greater {
  template <class W>
  TABIYA_DEVICE W operator()(W a, W b) const {
    return fmax(a, b);
  }
};

/// Gives each thread the fold over its group of `lanes` neighbours. The whole warp must call it.
template <class W, class Op>
TABIYA_DEVICE W fold_in_warp(W value, int lanes, Op op) {
#pragma unroll
  for (int step = kWarp / 2; step > 0; step /= 2) {
    if (step < lanes) value = op(value, __shfl_xor_sync(kWholeWarp, value, step));
  }
  return value;
}

/// The shared memory that fold() needs, for up to two values.
inline constexpr size_t kFoldBytes = 2 * (kThreads / kWarp) * sizeof(double);

/// Like fold_in_warp(), for groups of up to kThreads, and for N values at once. The whole block
/// must call it.
template <class W, int N, class Op>
TABIYA_DEVICE Pack<W, N> fold_each(Pack<W, N> values, int lanes, Op op) {
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] = fold_in_warp(values[i], lanes, op);
  if (lanes <= kWarp) return values;
  Pack<W, N>* const of_warps = shared<Pack<W, N>>();
  if (threadIdx.x % kWarp == 0) of_warps[threadIdx.x / kWarp] = values;
  __syncthreads();
  const int first = (threadIdx.x & ~(lanes - 1)) / kWarp;
  values = of_warps[first];
  for (int warp = first + 1; warp < first + lanes / kWarp; ++warp) {
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = op(values[i], of_warps[warp][i]);
  }
  __syncthreads();
  return values;
}

template <class W, class Op>
TABIYA_DEVICE W fold(W value, int lanes, Op op) {
  return fold_each(Pack<W, 1>{{value}}, lanes, op)[0];
}

/// Returns true in the last of `blocks` blocks to get here with this ticket, which then sees what
/// the others wrote, if it reads past its own cache. The ticket wraps back to 0. The whole block
/// must call it.
TABIYA_DEVICE bool is_last_block(unsigned* ticket, unsigned blocks) {
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    *shared<bool>() = atomicInc(ticket, blocks - 1) == blocks - 1;
    __threadfence();
  }
  __syncthreads();
  const bool last = *shared<bool>();
  __syncthreads();
  return last;
}

/// A grid in which each group of lanes has one row.
inline Launch row_grid(int64_t rows, int lanes) {
  return {.blocks = ceil_div(rows, kThreads / lanes), .shared_bytes = kFoldBytes};
}

/// A thread's place in such a grid. A row past the end is empty, so that its threads still meet the
/// others in every fold.
struct Row {
  int lane;
  int64_t index;
  bool exists;
  int64_t n;
  int64_t start;

  TABIYA_DEVICE Row(int64_t block, int64_t rows, int64_t length, int lanes)
      : lane(threadIdx.x & (lanes - 1)),
        index(block * (kThreads / lanes) + threadIdx.x / lanes),
        exists(index < rows),
        n(exists ? length : 0),
        start(exists ? index * length : 0) {}
};

}  // namespace tabiya::cuda
