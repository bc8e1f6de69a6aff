// Hashing, Hamming k-means, and the choice of a cluster's best keys.

#include <cmath>
#include <limits>

#include "tabiya/engine/backends/cpu/cpu_backend.h"
#include "tabiya/engine/backends/cpu/grouping.h"
#include "tabiya/engine/backends/cpu/multiply.h"
#include "tabiya/engine/backends/cpu/staging.h"

namespace tabiya::cpu {
namespace {

constexpr int kHalfBits = 32;

/// The low `bits` bits of some hashes, as the vector routines take them.
class Halves {
 public:
  Halves(std::span<const uint64_t> hashes, int bits)
      : words_(bits > kHalfBits ? 2 : 1, std::ssize(hashes)) {
    const uint64_t mask = (uint64_t{1} << bits) - 1;
    for (int half = 0; half < count(); ++half) {
      std::ranges::transform(hashes, words_.matrix().row(half), [=](uint64_t hash) {
        return static_cast<uint32_t>((hash & mask) >> (kHalfBits * half));
      });
    }
  }

  int count() const { return static_cast<int>(words_.matrix().rows); }
  const uint32_t* of(int half) const { return words_.matrix().row(half); }
  simd::Hashes hashes() const {
    return {of(0), count() > 1 ? of(1) : nullptr, words_.matrix().cols};
  }

 private:
  Scratch<uint32_t> words_;
};

/// Sets each centroid that has members to their bitwise majority. Returns whether any has moved.
bool move_centroids(const Halves& hashes, std::span<const int32_t> ids, const int32_t* counts,
                    std::span<uint64_t> centroids) {
  const Scratch<uint32_t> scratch(hashes.count(), kHalfBits * std::ssize(centroids));
  const Matrix<uint32_t>& votes = scratch.matrix();
  std::fill_n(votes.data, votes.rows * votes.cols, 0);
  for (int half = 0; half < hashes.count(); ++half) {
    simd::count_bits(hashes.of(half), ids.data(), std::ssize(ids), votes.row(half));
  }
  bool moved = false;
  for (size_t group = 0; group < centroids.size(); ++group) {
    if (counts[group] == 0) continue;
    uint64_t majority = 0;
    for (int bit = 0; bit < kHalfBits * hashes.count(); ++bit) {
      const int64_t ayes = votes.row(bit / kHalfBits)[kHalfBits * group + bit % kHalfBits];
      majority |= uint64_t{2 * ayes > counts[group]} << bit;
    }
    moved = moved || centroids[group] != majority;
    centroids[group] = majority;
  }
  return moved;
}

template <class T>
void find_top(std::span<const T> x, std::span<int32_t> out) {
  const auto value = [&](int32_t i) {
    return std::isnan(x[i]) ? -std::numeric_limits<T>::infinity() : x[i];
  };
  const auto precedes = [&](int32_t a, int32_t b) {
    return value(a) > value(b) || (value(a) == value(b) && a < b);
  };
  std::ranges::fill(out, -1);
  // A heap of the best so far, with the worst of them in front.
  const std::span<int32_t> best = out.first(std::min(out.size(), x.size()));
  if (best.empty()) return;
  for (int32_t i = 0; i < std::ssize(best); ++i) best[i] = i;
  std::ranges::make_heap(best, precedes);
  T worst = value(best[0]);
  constexpr size_t kStep = 16;
  for (size_t first = best.size(); first < x.size(); first += kStep) {
    const size_t end = std::min(first + kStep, x.size());
    if (end - first == kStep) {
      // Most runs hold no better entry, and this loop vectorizes.
      int better = 0;
      for (size_t i = 0; i < kStep; ++i) better += x[first + i] > worst;
      if (better == 0) continue;
    }
    for (size_t i = first; i < end; ++i) {
      if (!(x[i] > worst)) continue;
      std::ranges::pop_heap(best, precedes);
      best.back() = static_cast<int32_t>(i);
      std::ranges::push_heap(best, precedes);
      worst = value(best[0]);
    }
  }
  std::ranges::sort_heap(best, precedes);
}

}  // namespace

void CpuBackend::execute(const kernel::Hash& args) {
  constexpr int64_t kBlockRows = 512;
  const int64_t width = args.x.dim(1);
  const int64_t bits = args.planes.defined() ? args.planes.dim(0) : width;
  with_wide_type(args.x.dtype(), [&]<class T>(T) {
    T thresholds[64] = {};
    const Tile planes = tile_of(args.planes);
    for (int64_t bit = 0; planes && bit < bits; ++bit)
      thresholds[bit] = planes.as<T>().row(bit)[width];
    parallel_for(args.x.dim(0), kBlockRows, [&](int64_t begin, int64_t end) {
      const Scratch<T> scratch(planes ? kBlockRows : 0, bits);
      for (int64_t first = begin; first < end; first += kBlockRows) {
        Tile values = tile_of(args.x).row_range(first, std::min(end, first + kBlockRows));
        if (planes) {
          const Tile projections = Tile::of(scratch.matrix()).row_range(0, values.rows);
          multiply(
              {.a = {values}, .b = {planes.part({0, bits, 0, width}), true}, .c = projections});
          values = projections;
        }
        for (int64_t row = 0; row < values.rows; ++row) {
          const T* const own = values.as<T>().row(row);
          uint64_t hash = 0;
          for (int64_t bit = 0; bit < bits; ++bit)
            hash |= uint64_t{own[bit] > thresholds[bit]} << bit;
          elements<uint64_t>(args.out)[first + row] = hash;
        }
      }
    });
  });
}

void CpuBackend::execute(const kernel::Cluster& args) {
  const int64_t rows = args.ids.dim(2);
  const int64_t groups = args.centroids.dim(2);
  for_each_pair(args.ids, args.lengths, rows * groups, [&](int64_t pair, std::span<int32_t> ids) {
    const std::span<const uint64_t> own(elements<uint64_t>(args.hashes) + pair * rows, ids.size());
    const std::span centroids(elements<uint64_t>(args.centroids) + pair * groups, groups);
    int32_t* const counts = elements<int32_t>(args.counts) + pair * groups;
    for (int64_t group = 0; args.first_rows.defined() && group < groups; ++group) {
      const int32_t row = elements<int32_t>(args.first_rows)[pair * groups + group];
      centroids[group] = row < 0 ? 0 : own[row];
    }
    std::fill(ids.data() + ids.size(), ids.data() + rows, static_cast<int32_t>(groups + 1));
    const Halves hashes(own, args.bits);
    int left = args.iterations;
    do {
      simd::find_nearest(hashes.hashes(), Halves(centroids, args.bits).hashes(), ids.data());
      std::fill_n(counts, groups, 0);
      for (const int32_t id : ids) ++counts[id];
    } while (--left > 0 && move_centroids(hashes, ids, counts, centroids));
  });
}

void CpuBackend::execute(const kernel::TopK& args) {
  const int64_t rows = args.x.dim(1);
  const int64_t n = args.x.dim(2);
  const int64_t k = args.out.dim(2);
  with_wide_type(args.x.dtype(), [&]<class T>(T) {
    parallel_for(args.x.dim(0) * rows, kElementGrain / (n + 1), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const int64_t length =
            args.lengths.defined() ? elements<int32_t>(args.lengths)[row / rows] : n;
        find_top(std::span<const T>(elements<T>(args.x) + row * n, length),
                 std::span(elements<int32_t>(args.out) + row * k, k));
      }
    });
  });
}

}  // namespace tabiya::cpu
