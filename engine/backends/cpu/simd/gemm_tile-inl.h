// The innermost loop of a matmul: a tile of the result, summed in registers.
// The loop works on the words of words-inl.h, and is the same for every type of word.
#if defined(TABIYA_GEMM_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TABIYA_GEMM_TILE_INL_H
#undef TABIYA_GEMM_TILE_INL_H
#else
#define TABIYA_GEMM_TILE_INL_H
#endif

#include <algorithm>
#include <utility>

#include "tabiya/engine/backends/cpu/simd/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tabiya::cpu::simd::HWY_NAMESPACE {

/// The strip height for panels of half the width or less.
inline constexpr int kTallStripRows = 8;

/// Fetches a matrix into the cache, a few lines at a time. A burst would fill the miss buffers, and
/// hold up the loads that the arithmetic is waiting for.
class Lookahead {
 public:
  /// Starts a prefetch that is complete after `steps` calls of step().
  HWY_INLINE void start(const Tile& tile, int64_t steps) {
    if (!tile) return;
    at_ = 0;
    const bool dense = tile.stride == tile.cols;
    const int64_t element = size_of(tile.dtype);
    row_ = tile.data;
    stride_ = tile.stride * element;
    bytes_ = (dense ? tile.rows : 1) * tile.cols * element;
    lines_ = (dense ? 1 : tile.rows) * ((bytes_ + kCacheLine - 1) / kCacheLine);
    rate_ = (lines_ + steps - 1) / steps;
  }

  HWY_INLINE void step() {
    if (lines_ == 0) return;
    int64_t count = std::min(rate_, lines_);
    lines_ -= count;
    const std::byte* row = row_;
    int64_t at = at_;
    for (; count > 0; --count) {
      __builtin_prefetch(row + at, 0, 2);
      at += kCacheLine;
      if (at >= bytes_) {
        at = 0;
        row += stride_;
      }
    }
    row_ = row;
    at_ = at;
  }

 private:
  const std::byte* row_ = nullptr;
  int64_t at_ = 0;
  int64_t bytes_ = 0;
  int64_t stride_ = 0;
  int64_t lines_ = 0;
  int64_t rate_ = 0;
};

/// A tile takes one step of each lookahead for this many words. AVX-512's integers go through
/// memory fastest, so their bursts would be longest.
template <class S>
inline constexpr int64_t kWordsPerStep = kIsInteger<S> && HWY_TARGET == HWY_AVX3 ? 8 : 16;
struct Lookaheads {
  Lookahead a;
  Lookahead b;
  Lookahead c;
  Lookahead derivative;
};

/// Calls `use(at)`, where at(i, j) points to the element i rows and j columns on from `row` and
/// `col`. The tile holds T or bf16.
template <class T, class Use>
HWY_INLINE void with_elements(const Tile& tile, int64_t row, int64_t col, const Use& use) {
  const auto as = [&]<class E>(E) {
    return [start = tile.as<E>().row(row) + col, stride = tile.stride](int64_t i, int64_t j) {
      return start + i * stride + j;
    };
  };
  if constexpr (std::is_same_v<T, float>) {
    if (tile.dtype == DType::kBF16) return use(as(BFloat16{}));
  }
  use(as(T{}));
}

/// out = scale * a b + bias + addend, for all the tiles of one block. Steps are in bytes.
template <class T>
struct TileJob {
  int64_t a_row_step;
  int64_t a_word_step;
  int64_t b_word_step;
  int64_t words;
  T scale;
  const T* bias;  ///< Optional.
  Tile addend;    ///< Optional.
  Tile out;
  Lookaheads ahead;
  // Integer words have a scale for each column, and for each row from `first_scaled_row` on.
  const T* column_scales;
  const T* row_scales;
  int64_t first_scaled_row;
};

template <class S, int kRows, int kVectors>
HWY_NOINLINE void multiply_tile(TileJob<Wide<S>>& job, const std::byte* a, const std::byte* b,
                                int64_t row, int64_t col) {
  using T = Wide<S>;
  const hn::ScalableTag<T> d;
  hn::Vec<decltype(d)> sums[kRows][kVectors];
  const auto each_sum = [&](const auto& visit) TABIYA_INLINE {
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) visit(sums[i][j], i, j * kLanes<T>);
    }
  };
  each_sum([&](auto& sum, int, int64_t) TABIYA_INLINE { sum = hn::Zero(d); });

  const int64_t a_row_step = job.a_row_step;
  const int64_t a_word_step = job.a_word_step;
  const int64_t b_word_step = job.b_word_step;
  for (int64_t left = job.words; left > 0; left -= kWordsPerStep<S>) {
    job.ahead.a.step();
    job.ahead.b.step();
    job.ahead.c.step();
    job.ahead.derivative.step();
    for (int64_t count = std::min(left, kWordsPerStep<S>); count > 0; --count) {
      hn::Vec<decltype(d)> panel[kVectors];
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) {
        panel[j] = hn::LoadU(d, reinterpret_cast<const T*>(b) + j * kLanes<T>);
      }
#pragma GCC unroll 8
      for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
        for (int j = 0; j < kVectors; ++j) {
          sums[i][j] = multiply_add<S, kVectors>(d, a + i * a_row_step, panel[j], sums[i][j]);
        }
      }
      a += a_word_step;
      b += b_word_step;
    }
  }

  if constexpr (kIsInteger<S>) {
    const T* const row_scales = job.row_scales + (row - job.first_scaled_row);
    each_sum([&](auto& sum, int i, int64_t j) TABIYA_INLINE {
      sum =
          value_of_integers(sum) * hn::Set(d, row_scales[i]) * get(d, job.column_scales + col + j);
    });
  }
  if (job.scale != 1) {
    each_sum([&](auto& sum, int, int64_t) TABIYA_INLINE { sum = sum * hn::Set(d, job.scale); });
  }
  if (job.bias != nullptr) {
    each_sum([&](auto& sum, int, int64_t j)
                 TABIYA_INLINE { sum = sum + get(d, job.bias + col + j); });
  }
  if (job.addend) {
    with_elements<T>(job.addend, row, col, [&](auto at) TABIYA_INLINE {
      each_sum([&](auto& sum, int i, int64_t j) TABIYA_INLINE { sum = sum + get(d, at(i, j)); });
    });
  }
  with_elements<T>(job.out, row, col, [&](auto at) TABIYA_INLINE {
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 2
      for (int j = 0; j + 1 < kVectors; j += 2)
        put_two(sums[i][j], sums[i][j + 1], d, at(i, j * kLanes<T>));
      if (kVectors % 2 != 0) put(sums[i][kVectors - 1], d, at(i, (kVectors - 1) * kLanes<T>));
    }
  });
}

/// Multiplies up to a strip's rows by up to a panel's vectors, using the few compiled tile heights.
template <class S, int kVectors = kPanelVectors>
HWY_INLINE void multiply_vectors(TileJob<Wide<S>>& job, const std::byte* a, const std::byte* b,
                                 const Region& place) {
  if constexpr (kVectors > 1) {
    if (place.cols <= (kVectors - 1) * kLanes<Wide<S>>)
      return multiply_vectors<S, kVectors - 1>(job, a, b, place);
  }
  int64_t done = 0;
  const auto take = [&]<int kRows>(std::integral_constant<int, kRows>) TABIYA_INLINE {
    if (place.rows - done < kRows) return;
    multiply_tile<S, kRows, kVectors>(job, a + done * job.a_row_step, b, place.row + done,
                                      place.col);
    done += kRows;
  };
  if constexpr (2 * kVectors <= kPanelVectors) take(std::integral_constant<int, kTallStripRows>());
  take(std::integral_constant<int, kStripRows>());
  take(std::integral_constant<int, 4>());
  take(std::integral_constant<int, 2>());
  take(std::integral_constant<int, 1>());
}

/// Multiplies by a panel that ends inside a vector. Its words are padded to the vector's end.
template <class S>
HWY_NOINLINE void multiply_ragged(TileJob<Wide<S>>& job, const std::byte* a, const std::byte* b,
                                  const Region& place) {
  using T = Wide<S>;
  T sums[kTallStripRows * kPanelCols<T>];
  const T* const bias = std::exchange(job.bias, nullptr);
  const Tile addend = std::exchange(job.addend, {});
  const Tile out =
      std::exchange(job.out, Tile::of(Matrix<T>{sums, place.rows, place.cols, kPanelCols<T>}));
  const T* const column_scales = job.column_scales;
  if constexpr (kIsInteger<S>) job.column_scales += place.col;
  job.first_scaled_row -= place.row;
  multiply_vectors<S>(job, a, b, {0, place.rows, 0, place.cols});
  job.first_scaled_row += place.row;
  job.column_scales = column_scales;
  job.bias = bias;
  job.addend = addend;
  job.out = out;

  with_elements<T>(addend ? addend : out, place.row, place.col, [&](auto from) TABIYA_INLINE {
    with_elements<T>(out, place.row, place.col, [&](auto to) TABIYA_INLINE {
      for_lanes<T>(place.cols, [&](auto d, int64_t j) TABIYA_INLINE {
        const auto offset = bias != nullptr ? get(d, bias + place.col + j) : hn::Zero(d);
        for (int64_t i = 0; i < place.rows; ++i) {
          const auto sum = get(d, sums + i * kPanelCols<T> + j) + offset;
          put(addend ? sum + get(d, from(i, j)) : sum, d, to(i, j));
        }
      });
    });
  });
}

}  // namespace tabiya::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
