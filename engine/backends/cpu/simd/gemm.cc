#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tabiya/engine/backends/cpu/simd/gemm.cc"
#include <hwy/foreach_target.h>

#include <algorithm>
#include <cstring>

#include "tabiya/engine/backends/cpu/simd/lanes-inl.h"
#include "tabiya/engine/tensor/allocator.h"

HWY_BEFORE_NAMESPACE();
namespace tabiya::cpu::simd::HWY_NAMESPACE {
namespace {

// A block of b is packed into panels, which stay in the second-level cache. Each strip of six rows
// of a stays in the first level while it meets every panel, so c is finished strip by strip, in
// memory order, and `finished` works on data that is still in the first level too.

constexpr int64_t kStripRows = 6;
/// 12 accumulators fit AVX2's 16 registers, and 24 fit the 32 of AVX-512 and NEON.
constexpr int kPanelVectors = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_SCALAR ? 2 : 4;
template <class T>
constexpr int64_t kPanelCols = kPanelVectors * kLanes<T>;

constexpr int64_t kBlockDepth = 256;
constexpr int64_t kBlockBytes = 256 << 10;
/// Rows of a transposed `a` that are packed at once: whole strips, and whole cache lines.
constexpr int64_t kGroupRows = 8 * kStripRows;
constexpr int64_t kGroupBytes = kGroupRows * kBlockDepth * sizeof(double);

std::byte* packing_space() {
  thread_local const Block space = allocate_host(kBlockBytes + kGroupBytes);
  return space.data();
}

constexpr int64_t round_up(int64_t value, int64_t step) { return (value + step - 1) / step * step; }

/// The size of the fewest near-equal blocks, of at most `most`, that cover `total`.
constexpr int64_t even_block(int64_t total, int64_t most, int64_t step) {
  const int64_t blocks = (total + most - 1) / most;
  return round_up((total + blocks - 1) / blocks, step);
}

template <class T>
HWY_INLINE void prefetch(const T* from, int64_t count) {
  constexpr int64_t kLine = 64 / sizeof(T);
  for (int64_t i = 0; i < count; i += kLine) __builtin_prefetch(from + i);
}

template <class T>
struct TileJob {
  const T* a;
  int64_t a_row_step;
  int64_t a_depth_step;
  const T* panel;
  int64_t depth;
  T scale;
  const T* bias;
  T* c;
  int64_t c_stride;
  Write mode;
};

template <class T, int kRows, int kVectors>
void multiply_tile(const TileJob<T>& job) {
  const hn::ScalableTag<T> d;
  hn::Vec<decltype(d)> sums[kRows][kVectors];
  const T* rows[kRows];
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) {
    rows[i] = job.a + i * job.a_row_step;
    prefetch(job.c + i * job.c_stride, kVectors * kLanes<T>);
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::Zero(d);
  }

  const int64_t step = job.a_depth_step;
  const T* panel = job.panel;
  const T* const end = panel + job.depth * kPanelCols<T>;
#pragma GCC unroll 2
  for (int64_t at = 0; panel != end; panel += kPanelCols<T>, at += step) {
    hn::Vec<decltype(d)> b[kVectors];
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) b[j] = hn::Load(d, panel + j * kLanes<T>);
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
      const auto a = hn::Set(d, rows[i][at]);
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::MulAdd(a, b[j], sums[i][j]);
    }
  }

  const auto scale = hn::Set(d, job.scale);
  T* const c = job.c;
  const int64_t stride = job.c_stride;
  const Write mode = job.mode;
#pragma GCC unroll 4
  for (int j = 0; j < kVectors; ++j) {
    const auto bias = job.bias ? hn::LoadU(d, job.bias + j * kLanes<T>) : hn::Zero(d);
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
      put(hn::MulAdd(sums[i][j], scale, bias), d, c + i * stride + j * kLanes<T>, mode);
    }
  }
}

/// Picks the instance for a tile at the edge of c.
template <class T, int kRows = kStripRows, int kVectors = kPanelVectors>
HWY_INLINE void multiply_tile(const TileJob<T>& job, int64_t rows, int64_t vectors) {
  if constexpr (kRows > 1 && kVectors == kPanelVectors) {
    if (rows < kRows) return multiply_tile<T, kRows - 1, kVectors>(job, rows, vectors);
  }
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return multiply_tile<T, kRows, kVectors - 1>(job, rows, vectors);
  }
  multiply_tile<T, kRows, kVectors>(job);
}

/// For a last panel that ends inside a vector.
template <class T>
void multiply_ragged_tile(const TileJob<T>& job, int64_t rows, int64_t cols) {
  T tile[kStripRows * kPanelCols<T>];
  TileJob<T> whole = job;
  whole.bias = nullptr;
  whole.c = tile;
  whole.c_stride = kPanelCols<T>;
  whole.mode = Write::kOverwrite;
  multiply_tile(whole, rows, (cols + kLanes<T> - 1) / kLanes<T>);
  for (int64_t i = 0; i < rows; ++i) {
    for_lanes<T>(cols, [&](auto d, int64_t j) TABIYA_INLINE {
      const auto bias = job.bias ? hn::LoadU(d, job.bias + j) : hn::Zero(d);
      put(hn::LoadU(d, tile + i * kPanelCols<T> + j) + bias, d, job.c + i * job.c_stride + j,
          job.mode);
    });
  }
}

/// to[j][i] = from[i][j] for a square of four.
template <class T>
HWY_INLINE void transpose_square(const T* from, int64_t from_stride, T* to, int64_t to_stride) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (std::is_same_v<T, float>) {
    const hn::Full128<float> d;
    const auto r0 = hn::LoadU(d, from);
    const auto r1 = hn::LoadU(d, from + from_stride);
    const auto r2 = hn::LoadU(d, from + 2 * from_stride);
    const auto r3 = hn::LoadU(d, from + 3 * from_stride);
    const auto low02 = hn::InterleaveLower(d, r0, r2);
    const auto low13 = hn::InterleaveLower(d, r1, r3);
    const auto high02 = hn::InterleaveUpper(d, r0, r2);
    const auto high13 = hn::InterleaveUpper(d, r1, r3);
    hn::StoreU(hn::InterleaveLower(d, low02, low13), d, to);
    hn::StoreU(hn::InterleaveUpper(d, low02, low13), d, to + to_stride);
    hn::StoreU(hn::InterleaveLower(d, high02, high13), d, to + 2 * to_stride);
    hn::StoreU(hn::InterleaveUpper(d, high02, high13), d, to + 3 * to_stride);
    return;
  }
#endif
  for (int i = 0; i < 4; ++i) {
    for (int j = 0; j < 4; ++j) to[j * to_stride + i] = from[i * from_stride + j];
  }
}

/// Packs b [depth, cols] as [panel][depth][kPanelCols].
template <class T>
void pack_panels(const T* b, int64_t stride, int64_t depth, int64_t cols, T* packed) {
  constexpr int64_t kCols = kPanelCols<T>;
  // Several rows at a time: the panels lie a power of two apart, and would share one cache set.
  constexpr int64_t kRowsAtOnce = 8;
  for (int64_t first = 0; first < depth; first += kRowsAtOnce) {
    const int64_t last = std::min(depth, first + kRowsAtOnce);
    int64_t col = 0;
    for (; col + kCols <= cols; col += kCols) {
      for (int64_t k = first; k < last; ++k) {
        const T* from = b + k * stride + col;
        if (k + kRowsAtOnce < depth) prefetch(from + kRowsAtOnce * stride, kCols);
        for_lanes<T>(kCols, [&](auto d, int64_t j) TABIYA_INLINE {
          hn::StoreU(hn::LoadU(d, from + j), d, packed + col * depth + k * kCols + j);
        });
      }
    }
    for (int64_t k = first; k < last && col < cols; ++k) {
      std::copy_n(b + k * stride + col, cols - col, packed + col * depth + k * kCols);
    }
  }
}

/// The same from b [cols, depth].
template <class T>
void pack_transposed_panels(const T* b, int64_t stride, int64_t depth, int64_t cols, T* packed) {
  constexpr int64_t kCols = kPanelCols<T>;
  const auto column = [&](int64_t col) {
    return packed + col / kCols * kCols * depth + col % kCols;
  };
  const int64_t square_cols = kCols % 4 == 0 ? cols / 4 * 4 : 0;
  const int64_t square_depth = depth / 4 * 4;
  for (int64_t col = 0; col < square_cols; col += 4) {
    const T* from = b + col * stride;
    T* to = column(col);
    // Each square asks for one of the lines that the same place needs eight rows on.
    const T* ahead = col + 12 <= cols ? from + 8 * stride : from;
    for (int64_t k = 0; k < square_depth; k += 4) {
      __builtin_prefetch(ahead + (k / 4 % 4) * stride + k);
      transpose_square(from + k, stride, to + k * kCols, kCols);
    }
  }
  for (int64_t col = square_depth == depth ? square_cols : 0; col < cols; ++col) {
    T* to = column(col);
    for (int64_t k = col < square_cols ? square_depth : 0; k < depth; ++k) {
      to[k * kCols] = b[col * stride + k];
    }
  }
}

/// Packs a [depth, rows] as [strip][depth][kStripRows].
template <class T>
void pack_transposed_strips(const T* a, int64_t stride, int64_t depth, int64_t rows, T* packed) {
  constexpr int64_t kAhead = 8;
  for (int64_t k = 0; k < depth; ++k) {
    const T* from = a + k * stride;
    if (k + kAhead < depth) prefetch(from + kAhead * stride, rows);
    T* to = packed + k * kStripRows;
    int64_t row = 0;
    for (; row + kStripRows <= rows; row += kStripRows) {
      std::memcpy(to + row * depth, from + row, kStripRows * sizeof(T));
    }
    for (int64_t i = row; i < rows; ++i) to[row * depth + i - row] = from[i];
  }
}

/// Columns [col, col + cols) of c take the terms [first, first + depth) of their sums.
template <class T>
void multiply_block(const Gemm<T>& gemm, int64_t col, int64_t cols, int64_t first, int64_t depth,
                    bool last_block) {
  constexpr int64_t kCols = kPanelCols<T>;
  T* const panels = reinterpret_cast<T*>(packing_space());
  T* const strips = panels + kBlockBytes / sizeof(T);
  // The padding of a ragged panel is multiplied too, and must not be a denormal.
  if (cols % kLanes<T> != 0) std::fill_n(panels + cols / kCols * kCols * depth, kCols * depth, 0);
  if (gemm.transpose_b) {
    pack_transposed_panels(gemm.b.row(col) + first, gemm.b.stride, depth, cols, panels);
  } else {
    pack_panels(gemm.b.row(first) + col, gemm.b.stride, depth, cols, panels);
  }

  TileJob<T> job{.a_row_step = gemm.transpose_a ? 1 : gemm.a.stride,
                 .a_depth_step = gemm.transpose_a ? kStripRows : 1,
                 .depth = depth,
                 .scale = gemm.scale,
                 .c_stride = gemm.c.stride,
                 .mode = first == 0 ? gemm.mode : Write::kAdd};
  for (int64_t row = 0; row < gemm.c.rows; row += kStripRows) {
    const int64_t rows = std::min(kStripRows, gemm.c.rows - row);
    if (gemm.transpose_a && row % kGroupRows == 0) {
      pack_transposed_strips(gemm.a.row(first) + row, gemm.a.stride, depth,
                             std::min(kGroupRows, gemm.c.rows - row), strips);
    }
    job.a = gemm.transpose_a ? strips + row % kGroupRows * depth : gemm.a.row(row) + first;
    for (int64_t j = 0; j < cols; j += kCols) {
      // The next strip's rows are fetched one to a panel, to spread the misses over the arithmetic.
      const int64_t next = row + kStripRows + j / kCols;
      if (!gemm.transpose_a && j < kStripRows * kCols && next < gemm.c.rows) {
        prefetch(gemm.a.row(next) + first, depth);
      }
      job.panel = panels + j * depth;
      job.bias = gemm.bias && first == 0 ? gemm.bias + col + j : nullptr;
      job.c = gemm.c.row(row) + col + j;
      const int64_t width = std::min(kCols, cols - j);
      if (width % kLanes<T> == 0) {
        multiply_tile(job, rows, width / kLanes<T>);
      } else {
        multiply_ragged_tile(job, rows, width);
      }
    }
    if (last_block && gemm.finished) gemm.finished({row, rows, col, cols});
  }
}

template <class T>
void multiply(const Gemm<T>& gemm) {
  if (gemm.c.rows == 0 || gemm.c.cols == 0) return;
  const int64_t terms = gemm.transpose_a ? gemm.a.rows : gemm.a.cols;
  const int64_t depth = even_block(std::max<int64_t>(terms, 1), kBlockDepth, 16);
  const int64_t most_cols = kBlockBytes / sizeof(T) / depth / kPanelCols<T> * kPanelCols<T>;
  const int64_t cols = even_block(gemm.c.cols, most_cols, kPanelCols<T>);
  for (int64_t col = 0; col < gemm.c.cols; col += cols) {
    // An empty sum still has its bias to write.
    for (int64_t first = 0; first < std::max<int64_t>(terms, 1); first += depth) {
      multiply_block(gemm, col, std::min(cols, gemm.c.cols - col), first,
                     std::min(depth, terms - first), first + depth >= terms);
    }
  }
}
TABIYA_INSTANTIATE(Gemm, multiply)

}  // namespace
}  // namespace tabiya::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tabiya::cpu::simd {

TABIYA_DISPATCH(Gemm, multiply)

}  // namespace tabiya::cpu::simd
#endif
