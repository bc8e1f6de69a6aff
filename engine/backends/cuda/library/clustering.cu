// Hashing, Hamming k-means, and the choice of a cluster's best keys.

#include "tabiya/engine/backends/cuda/library/grouping.cuh"

namespace tabiya::cuda {
namespace {

template <class W>
__global__ void __launch_bounds__(kThreads) hash_rows(call::Hash args) {
  for (int64_t row = thread_index(); row < args.x.dim(0); row += thread_total()) {
    const W* const x = elements<W>(args.x) + row * args.x.dim(1);
    uint64_t hash = 0;
    for (int bit = 0; bit < (args.planes ? args.planes.dim(0) : args.x.dim(1)); ++bit) {
      bool above = false;
      if (args.planes.data == nullptr) {
        above = x[bit] > 0;
      } else {
        const W* const plane = elements<W>(args.planes) + bit * (args.x.dim(1) + 1);
        W sum = 0;
        for (int64_t i = 0; i < args.x.dim(1); ++i) sum += x[i] * plane[i];
        above = sum > plane[args.x.dim(1)];
      }
      hash |= uint64_t{above} << bit;
    }
    elements<uint64_t>(args.out)[row] = hash;
  }
}

TABIYA_DEVICE uint64_t low_bits(int bits) { return (uint64_t{1} << bits) - 1; }

__global__ void __launch_bounds__(kThreads) start_centroids(call::Cluster args) {
  const Grouping all = grouping_of(args, args.centroids.dim(2));
  for (int64_t at = thread_index(); at < pairs_of(all) * all.groups; at += thread_total()) {
    const int32_t row = elements<int32_t>(args.first_rows)[at];
    const int64_t start = divide(at, all.groups).whole * all.rows;
    elements<uint64_t>(args.centroids)[at] =
        row < 0 ? 0 : elements<uint64_t>(args.hashes)[start + row];
  }
}

__global__ void __launch_bounds__(kThreads) assign_rows(call::Cluster args) {
  const Grouping all = grouping_of(args, args.centroids.dim(2));
  for (int64_t at = thread_index(); at < pairs_of(all) * all.rows; at += thread_total()) {
    const Quotient row = divide(at, all.rows);
    int64_t best = all.groups + 1;
    if (row.rest < length_of(all, row.whole)) {
      const uint64_t hash = elements<uint64_t>(args.hashes)[at];
      const uint64_t* const centroids = elements<uint64_t>(args.centroids) + row.whole * all.groups;
      int least = 64;
      for (int64_t group = 0; group < all.groups; ++group) {
        const int distance = __popcll((hash ^ centroids[group]) & low_bits(args.bits));
        if (distance >= least) continue;
        least = distance;
        best = group;
      }
    }
    elements<int32_t>(all.ids)[at] = static_cast<int32_t>(best);
  }
}

/// A warp counts the members of one group, and each lane the votes for two of its bits.
__global__ void __launch_bounds__(kThreads) count_members(call::Cluster args, bool move_centroids) {
  const Grouping all = grouping_of(args, args.centroids.dim(2));
  const int64_t at = thread_index() / kWarp;
  if (at >= pairs_of(all) * all.groups) return;
  const int lane = threadIdx.x % kWarp;
  const Quotient group = divide(at, all.groups);
  const int64_t start = group.whole * all.rows;
  int64_t members = 0, low = 0, high = 0;
  for (int64_t row = start; row < start + all.rows; ++row) {
    if (elements<int32_t>(all.ids)[row] != group.rest) continue;
    const uint64_t hash = elements<uint64_t>(args.hashes)[row];
    ++members;
    low += hash >> lane & 1;
    high += hash >> (lane + kWarp) & 1;
  }
  const uint64_t own = uint64_t{2 * low > members} | uint64_t{2 * high > members} << kWarp;
  const uint64_t majority = fold_in_warp(own << lane, kWarp, Plus());
  if (lane != 0) return;
  elements<int32_t>(args.counts)[at] = static_cast<int32_t>(members);
  if (move_centroids && members > 0) {
    elements<uint64_t>(args.centroids)[at] = majority & low_bits(args.bits);
  }
}

template <class W>
struct Entry {
  W value;
  int32_t place;  ///< -1 for none.

  TABIYA_DEVICE bool precedes(const Entry& other) const {
    if (place < 0 || other.place < 0) return place >= 0;
    return value > other.value || (value == other.value && place < other.place);
  }
};

/// A warp takes one row, and passes over it once for each result.
template <class W>
__global__ void __launch_bounds__(kThreads) top_k(call::TopK args) {
  const int64_t row = thread_index() / kWarp;
  if (row >= args.x.dim(0) * args.x.dim(1)) return;
  const int lane = threadIdx.x % kWarp;
  const W* const x = elements<W>(args.x) + row * args.x.dim(2);
  const int64_t length = args.lengths.data == nullptr
                             ? args.x.dim(2)
                             : elements<int32_t>(args.lengths)[divide(row, args.x.dim(1)).whole];
  Entry<W> last = {0, -1};
  for (int64_t j = 0; j < args.out.dim(2); ++j) {
    Entry<W> best = {0, -1};
    for (int64_t i = lane; i < length && j < length; i += kWarp) {
      const Entry<W> entry = {x[i] == x[i] ? x[i] : static_cast<W>(-INFINITY),
                              static_cast<int32_t>(i)};
      if ((j == 0 || last.precedes(entry)) && entry.precedes(best)) best = entry;
    }
    for (int step = kWarp / 2; step > 0; step /= 2) {
      const Entry<W> other = {__shfl_xor_sync(kWholeWarp, best.value, step),
                              __shfl_xor_sync(kWholeWarp, best.place, step)};
      if (other.precedes(best)) best = other;
    }
    if (lane == 0) elements<int32_t>(args.out)[row * args.out.dim(2) + j] = best.place;
    last = best;
  }
}

Launch warp_each(int64_t count) { return {ceil_div(count, kThreads / kWarp)}; }

}  // namespace

void execute(Stream& stream, const call::Hash& args) {
  stream.launch(args.x.dtype == DType::kF64 ? hash_rows<double> : hash_rows<float>,
                {stream.blocks_for(args.x.dim(0))}, args);
}

void execute(Stream& stream, const call::Cluster& args) {
  const Grouping all = grouping_of(args, args.centroids.dim(2));
  const int64_t centroids = pairs_of(all) * all.groups;
  if (args.first_rows.data != nullptr) {
    stream.launch(start_centroids, {stream.blocks_for(centroids)}, args);
  }
  for (int left = args.iterations; left > 0; --left) {
    stream.launch(assign_rows, {stream.blocks_for(pairs_of(all) * all.rows)}, args);
    stream.launch(count_members, warp_each(centroids), args, left > 1);
  }
}

void execute(Stream& stream, const call::TopK& args) {
  stream.launch(args.x.dtype == DType::kF64 ? top_k<double> : top_k<float>,
                warp_each(args.x.dim(0) * args.x.dim(1)), args);
}

}  // namespace tabiya::cuda
