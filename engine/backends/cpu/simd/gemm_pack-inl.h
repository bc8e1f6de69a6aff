// Packs a matmul operand as a tile reads it: a row of words for each step along K.
#if defined(TABIYA_GEMM_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TABIYA_GEMM_PACK_INL_H
#undef TABIYA_GEMM_PACK_INL_H
#else
#define TABIYA_GEMM_PACK_INL_H
#endif

#include "tabiya/engine/backends/cpu/simd/gemm_tile-inl.h"
#include "tabiya/engine/backends/cpu/simd/rows-inl.h"
#include "tabiya/engine/tensor/allocator.h"

HWY_BEFORE_NAMESPACE();
namespace tabiya::cpu::simd::HWY_NAMESPACE {

/// Words as [panel][word][width].
template <class T>
struct Panels {
  T* data;
  int64_t words;
  int64_t width;  ///< A multiple of the vector length.

  T* column(int64_t col) const { return data + col / width * width * words + col % width; }
};

/// Whether a tile can read down this matrix's columns in place, without packing. Rows that lie
/// far apart crowd into few cache sets, unless they are an odd number of cache lines apart.
template <class S>
bool is_compact(const Tile& x) {
  constexpr int64_t kCompactBytes = 512;
  const int64_t bytes = x.stride * int64_t{sizeof(S)};
  const bool is_odd = bytes % (2 * kCacheLine) == kCacheLine;
  return kTermsPerWord<S> == 1 && bytes <= (is_odd ? 2 : 1) * kCompactBytes;
}

/// The bits of a bf16 in each lane's lower half.
template <class D, class From>
HWY_INLINE hn::Vec<hn::RebindToUnsigned<D>> half_words([[maybe_unused]] D d, const From* from) {
  const hn::RebindToUnsigned<D> bits;
#if HWY_TARGET == HWY_AVX3
  if constexpr (std::is_same_v<From, float>) {
    return hn::PromoteTo(bits, round_natively(d, get(d, from)));
  }
#endif
  return hn::PromoteTo(
      bits, hn::LoadU(hn::Rebind<uint16_t, D>(), reinterpret_cast<const uint16_t*>(from)));
}

#if HWY_TARGET == HWY_AVX3
/// Two vectors' worth of a row, as the bits of bf16.
HWY_INLINE __m512i halves_of(const BFloat16* from) { return _mm512_loadu_si512(from); }
HWY_INLINE __m512i halves_of(const float* from) {
  const hn::ScalableTag<float> d;
  return _mm512_castps_si512(round_natively(get(d, from), get(d, from + kLanes<float>)).raw);
}

/// Interleaves two vectors' worth of two rows into bf16 pairs.
template <class From>
HWY_INLINE void interleave(const From* even, const From* odd, float* to) {
  // Lane i of the first vector takes half i of each row.
  const hn::ScalableTag<uint32_t> bits;
  const auto low = hn::Iota(bits, 0) * hn::Set(bits, 0x10001) + hn::Set(bits, 32 << 16);
  const auto high = low + hn::Set(bits, 0x100010);
  const __m512i first = halves_of(even);
  const __m512i second = halves_of(odd);
  _mm512_storeu_si512(to, _mm512_permutex2var_epi16(first, low.raw, second));
  _mm512_storeu_si512(to + kLanes<float>, _mm512_permutex2var_epi16(first, high.raw, second));
}
#endif

/// Packs a few rows of one panel, from source rows of the same width.
template <class S, class From>
HWY_INLINE void pack_panel_rows(const Matrix<const From> from, const Matrix<Wide<S>> to) {
  const RowGroup<Wide<S>> words{0, to.rows, to.cols};
  if constexpr (kTermsPerWord<S> == 1) {
    words.fill(to, Write::kOverwrite, words.reader(from));
  } else {
#if HWY_TARGET == HWY_AVX3
    if (from.rows % 2 == 0 && to.cols % (2 * kLanes<float>) == 0) {
      for (int64_t col = 0; col < to.cols; col += 2 * kLanes<float>) {
        for (int64_t r = 0; r < to.rows; ++r)
          interleave(from.row(2 * r) + col, from.row(2 * r + 1) + col, to.row(r) + col);
      }
      return;
    }
#endif
    words.fill(to, Write::kOverwrite, [&](auto d, int64_t r, int64_t i) TABIYA_INLINE {
      const auto even = half_words(d, from.row(2 * r) + i);
      if (2 * r + 1 == from.rows) return hn::BitCast(d, even);
      return hn::BitCast(d,
                         hn::Or(even, hn::ShiftLeft<16>(half_words(d, from.row(2 * r + 1) + i))));
    });
  }
}

/// Packs a matrix whose rows are indexed by K.
template <class S, class From>
void pack_rows(const Matrix<const From> from, const Panels<Wide<S>> to) {
  // Several rows go at a time: the panels lie a power of two apart, and would share one cache set.
  const int64_t step = from.cols <= kPanelCols<Wide<S>> ? to.words : 8;
  for (int64_t word = 0; word < to.words; word += step) {
    const int64_t words = std::min(step, to.words - word);
    const int64_t row = word * kTermsPerWord<S>;
    const int64_t rows = std::min(words * kTermsPerWord<S>, from.rows - row);
    for (int64_t col = 0; col < from.cols; col += to.width) {
      const int64_t cols = std::min(to.width, from.cols - col);
      pack_panel_rows<S, From>({from.row(row) + col, rows, cols, from.stride},
                               {to.data + col * to.words + word * to.width, words, cols, to.width});
    }
  }
}

/// Rows of a left operand, whose strips lie `step` bytes apart.
struct Strips {
  const std::byte* first;
  int64_t step;
};

/// Packs a matrix whose rows are indexed by K as [strip][word][kStripRows], with a cache line
/// between the strips to spread them over the cache sets.
inline Strips pack_strips(const Matrix<const float> from, std::byte* space) {
  constexpr int64_t kWordsAtOnce = 8;
  constexpr int64_t kLineWords = kCacheLine / sizeof(float);
  const int64_t step = from.rows * kStripRows + kLineWords;
  for (int64_t first = 0; first < from.rows; first += kWordsAtOnce) {
    const int64_t end = std::min(from.rows, first + kWordsAtOnce);
    auto* strip = reinterpret_cast<float*>(space);
    const auto copy = [&](int64_t col, int64_t count) TABIYA_INLINE {
      for (int64_t word = first; word < end; ++word)
        std::memcpy(strip + word * kStripRows, from.row(word) + col, count * sizeof(float));
    };
    int64_t col = 0;
    for (; col + kStripRows <= from.cols; col += kStripRows, strip += step) copy(col, kStripRows);
    if (col < from.cols) copy(col, from.cols - col);
  }
  return {space, step * int64_t{sizeof(float)}};
}

#if HWY_TARGET != HWY_SCALAR
/// Four words from each of rows 0, 4, 8 and so on, to fill a vector.
template <class D>
HWY_INLINE hn::Vec<D> gather_quads(D d, const std::byte* from, int64_t stride) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return hn::BitCast(
        d, hn::LoadU(hn::Repartition<uint8_t, D>(), reinterpret_cast<const uint8_t*>(from)));
  } else {
    const hn::Half<D> half;
    const int64_t upper = static_cast<int64_t>(hn::MaxLanes(half)) * stride;
    return hn::Combine(d, gather_quads(half, from + upper, stride),
                       gather_quads(half, from, stride));
  }
}

/// Transposes four words of as many rows as a vector has lanes.
HWY_INLINE void transpose_quads(const std::byte* from, int64_t stride, float* to, int64_t width) {
  const hn::ScalableTag<float> d;
  const auto r0 = gather_quads(d, from, stride);
  const auto r1 = gather_quads(d, from + stride, stride);
  const auto r2 = gather_quads(d, from + 2 * stride, stride);
  const auto r3 = gather_quads(d, from + 3 * stride, stride);
  const auto low02 = hn::InterleaveLower(d, r0, r2);
  const auto low13 = hn::InterleaveLower(d, r1, r3);
  const auto high02 = hn::InterleaveUpper(d, r0, r2);
  const auto high13 = hn::InterleaveUpper(d, r1, r3);
  put(hn::InterleaveLower(d, low02, low13), d, to);
  put(hn::InterleaveUpper(d, low02, low13), d, to + width);
  put(hn::InterleaveLower(d, high02, high13), d, to + 2 * width);
  put(hn::InterleaveUpper(d, high02, high13), d, to + 3 * width);
}
#endif

/// Transposes up to a vector's worth of rows of whole words.
template <class T>
void transpose_words(const std::byte* from, int64_t stride, int64_t rows, const Panels<T> to) {
  int64_t word = 0;
#if HWY_TARGET != HWY_SCALAR
  if constexpr (std::is_same_v<T, float>) {
    for (; rows == kLanes<T> && word + 4 <= to.words; word += 4) {
      transpose_quads(from + word * sizeof(T), stride, to.data + word * to.width, to.width);
    }
  }
#endif
  for (; word < to.words; ++word) {
    for (int64_t i = 0; i < rows; ++i) {
      std::memcpy(to.data + word * to.width + i, from + i * stride + word * sizeof(T), sizeof(T));
    }
  }
}

/// Copies rows as whole words: rounded to bf16, and padded with a 0 if K is odd.
template <class From>
void copy_as_pairs(const Matrix<const From> from, const Matrix<BFloat16> to) {
  for (int64_t i = 0; i < from.rows; ++i) {
    if (from.cols < to.cols) to.row(i)[from.cols] = BFloat16(0.0F);
  }
  const RowGroup<float> rows{0, from.rows, from.cols};
  rows.fill(to, Write::kOverwrite, rows.reader(from));
}

/// Packs a matrix whose columns are indexed by K.
template <class S, class From>
void pack_columns(const Matrix<const From> from, const Panels<Wide<S>> to) {
  using T = Wide<S>;
  const bool whole_words = std::is_same_v<S, From> && from.cols % kTermsPerWord<S> == 0;
  const int64_t word_bytes = to.words * int64_t{sizeof(T)};
  const Block pairs = whole_words ? Block() : allocate_host(kLanes<T> * word_bytes);
  for (int64_t row = 0; row < from.rows; row += kLanes<T>) {
    const int64_t rows = std::min(kLanes<T>, from.rows - row);
    const Panels<T> part{to.column(row), to.words, to.width};
    if (whole_words) {
      transpose_words(reinterpret_cast<const std::byte*>(from.row(row)),
                      from.stride * int64_t{sizeof(S)}, rows, part);
    } else if constexpr (kTermsPerWord<S> == 2) {
      copy_as_pairs<From>({from.row(row), rows, from.cols, from.stride},
                          {reinterpret_cast<S*>(pairs.data()), rows, 2 * to.words, 2 * to.words});
      transpose_words(pairs.data(), word_bytes, rows, part);
    }
  }
}

/// `factor` is [K, columns].
template <class S>
void pack(const Factor& factor, const Panels<Wide<S>>& to) {
  using T = Wide<S>;
  // The padding of a ragged vector is multiplied too, and must not be a denormal.
  if (const int64_t rest = factor.cols() % kLanes<T>; rest != 0) {
    const hn::ScalableTag<T> d;
    T* const last = to.column(factor.cols() - rest);
    for (int64_t word = 0; word < to.words; ++word) put(hn::Zero(d), d, last + word * to.width);
  }
  const auto from = [&]<class From>(From) TABIYA_INLINE {
    const auto matrix = factor.tile.as<const From>();
    factor.transposed ? pack_columns<S>(matrix, to) : pack_rows<S>(matrix, to);
  };
  factor.tile.dtype == dtype_of<S>() ? from(S{}) : from(T{});
}

}  // namespace tabiya::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
