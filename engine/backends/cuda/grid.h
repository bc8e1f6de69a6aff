#pragma once

// How work is cut into blocks. The library launches by these rules, and a dry run counts by them.

#include <algorithm>
#include <bit>
#include <cstdint>

#include "tabiya/engine/backends/cuda/gpu.h"

namespace tabiya::cuda {

inline constexpr int kWarp = 32;
/// The size of a block, unless a kernel says otherwise.
inline constexpr int kThreads = 256;
/// The elements that a thread takes at once, where sizes and addresses allow it.
inline constexpr int kPack = 8;
/// Some of cuBLASLt's algorithms put the batch on a grid's last axis, which ends here.
inline constexpr int64_t kMaxMatmulBatch = 65535;

constexpr int64_t ceil_div(int64_t count, int64_t step) { return (count + step - 1) / step; }

/// Returns enough lanes to give each one item, as a power of two up to `max`.
inline int lanes_for(int64_t items, int max = kThreads) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(items, 1, max))));
}

/// A layer norm's backward kernel also sums over the rows if each lane has at most one pack.
constexpr bool norm_sums_in_one_pass(int64_t n, int pack) { return n <= int64_t{kThreads} * pack; }

/// A scatter of few indices lets each thread read them all, which spares it a launch.
constexpr bool scatter_needs_links(int64_t indices) { return indices > 96; }

struct ReduceGrid {
  int spacing;     ///< How far apart the threads that share a result lie.
  int slices;      ///< How many threads share a result.
  int64_t blocks;  ///< The blocks for each part.
  int64_t parts;   ///< If there are several, a second reduction folds their results.
};

inline ReduceGrid reduce_grid(const call::Reduce& args, int multiprocessors) {
  const int64_t n = args.x.dim(1);
  // Neighbouring threads read neighbouring elements.
  const int spacing = lanes_for(args.x.dim(2), kWarp);
  const int slices = lanes_for(ceil_div(n, 4), kThreads / spacing);
  const int64_t blocks = ceil_div(args.x.dim(0) * args.x.dim(2), kThreads / slices);
  if (blocks == 0 || args.op == kernel::Reduce::Op::kArgMax) return {spacing, slices, blocks, 1};
  // A few long reductions would leave most of the GPU idle, so they go in two stages.
  const int64_t parts = std::min(n / (slices * 32), int64_t{4} * multiprocessors / blocks);
  return {spacing, slices, blocks, std::max<int64_t>(parts, 1)};
}

}  // namespace tabiya::cuda
