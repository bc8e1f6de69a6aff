// Packs f32 operands as pairs of 16-bit integers. Within one block along K, each row of a and each
// column of b has its own scale, which takes its greatest magnitude to the block's limit.
#if defined(TABIYA_GEMM_QUANTIZE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TABIYA_GEMM_QUANTIZE_INL_H
#undef TABIYA_GEMM_QUANTIZE_INL_H
#else
#define TABIYA_GEMM_QUANTIZE_INL_H
#endif

#include "tabiya/engine/backends/cpu/simd/gemm_pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tabiya::cpu::simd::HWY_NAMESPACE {

/// The greatest integer for which a sum of `terms` products fits in 32 bits. It is 2047 for 512.
inline float integer_limit(int64_t terms) {
  const auto squares = static_cast<double>(INT32_MAX / std::max<int64_t>(terms, 2));
  return static_cast<float>(static_cast<int>(std::sqrt(squares)));
}

/// Turns greatest magnitudes into the factors that take them to `limit`, and the scales that undo
/// those. A magnitude that is not finite gives such a scale, and so reaches the result.
struct Scaling {
  Words32 factors;
  Words32 scales;

  HWY_INLINE Scaling(Words32 magnitudes, float limit) {
    const hn::ScalableTag<float> d;
    magnitudes = at_least(d, magnitudes, 0x1p-100);  // A smaller one has no finite factor.
    factors = hn::Set(d, limit) / magnitudes;
    scales = magnitudes * hn::Set(d, 1 / limit);
  }
};

/// Quantizes a matrix whose columns are indexed by K into rows of words. `scales` needs room for a
/// vector after its end.
inline void quantize_rows(const Matrix<const float> from, const Matrix<float> to, float* scales) {
  const float limit = integer_limit(from.cols);
  const Matrix<uint16_t> terms{reinterpret_cast<uint16_t*>(to.data), from.rows, from.cols,
                               2 * to.stride};
  for (int64_t row = 0; from.cols % 2 != 0 && row < from.rows; ++row) {
    to.row(row)[from.cols / 2] = 0;
  }
  for_row_groups<float>(from.rows, from.cols, [&](const RowGroup<float> rows) TABIYA_INLINE {
    const auto x = rows.reader(from);
    const Scaling scaling(rows.magnitudes(x), limit);
    put(scaling.scales, hn::ScalableTag<float>(), scales + rows.first);
    const PerRow<float> factors(scaling.factors);
    round_rows(rows, terms, [&](auto d, int64_t r, int64_t i) TABIYA_INLINE {
      return hn::MulAdd(x(d, r, i), factors(d, r), hn::Set(d, kRoundingShift));
    });
  });
}

/// Joins the low halves of two vectors' lanes into words.
template <class D>
HWY_INLINE hn::Vec<D> pairs_of(D d, hn::Vec<D> first, hn::Vec<D> second) {
  const hn::RebindToUnsigned<D> bits;
  const auto high = hn::ShiftLeft<16>(hn::BitCast(bits, second));
  return hn::BitCast(d, hn::OrAnd(high, hn::BitCast(bits, first), hn::Set(bits, 0xffff)));
}

/// Quantizes a matrix whose rows are indexed by K into panels. `scales` and `factors`, which is
/// scratch, need room for its columns padded to whole vectors.
inline void quantize_columns(const Matrix<const float> from, const Panels<float> to, float* scales,
                             float* factors) {
  // Both passes take a few whole rows at a time, which is the order of their memory. Rows that lie
  // a power of two apart may not all fit in the cache, so each pass starts with the latest ones:
  // the first where the prefetch ended, and the second where the first ended.
  constexpr int64_t kRowsAtOnce = 8;
  const hn::ScalableTag<float> all;
  for (int64_t col = 0; col < from.cols; col += kLanes<float>)
    put(hn::Zero(all), all, factors + col);
  for (int64_t end = from.rows; end > 0; end -= kRowsAtOnce) {
    const int64_t count = std::min(kRowsAtOnce, end);
    const RowGroup<float> rows{end - count, count, from.cols};
    const auto x = rows.reader(from);
    rows.each_strip([&](const auto strip) TABIYA_INLINE {
      auto most = strip.load(factors);
      for (int64_t r = 0; r < rows.rows; ++r) {
        strip.each([&](int j, int64_t i) TABIYA_INLINE {
          most[j] = max_magnitude(most[j], hn::Abs(x(strip.d, r, i)));
        });
      }
      strip.store(most, factors);
    });
  }
  const float limit = integer_limit(from.rows);
  for (int64_t col = 0; col < from.cols; col += kLanes<float>) {
    const Scaling scaling(get(all, factors + col), limit);
    put(scaling.factors, all, factors + col);
    put(scaling.scales, all, scales + col);
  }
  for (int64_t first = 0; first < from.rows; first += 2 * kRowsAtOnce) {
    const int64_t rows = std::min(2 * kRowsAtOnce, from.rows - first);
    for (int64_t col = 0; col < from.cols; col += to.width) {
      float* const panel = to.data + col * to.words + first / 2 * to.width;
      for_lanes<float>(std::min(to.width, from.cols - col), [&](auto d, int64_t i) TABIYA_INLINE {
        const auto factor = get(d, factors + col + i);
        const auto shift = hn::Set(d, kRoundingShift);
        const float* x = from.row(first) + col + i;
        float* word = panel + i;
        for (int64_t left = rows; left > 1; left -= 2, x += 2 * from.stride, word += to.width) {
          put(pairs_of(d, hn::MulAdd(get(d, x), factor, shift),
                       hn::MulAdd(get(d, x + from.stride), factor, shift)),
              d, word);
        }
        if (rows % 2 != 0) put(pairs_of(d, hn::MulAdd(get(d, x), factor, shift), shift), d, word);
      });
    }
  }
}

/// Quantizes the right operand [K, columns]. `scratch` has room for a vector's worth of rows of
/// words, and for the padded columns.
inline void quantize_panels(const Factor& b, const Panels<float>& to, float* scales,
                            float* scratch) {
  const auto from = b.tile.as<const float>();
  if (!b.transposed) return quantize_columns(from, to, scales, scratch);
  for (int64_t row = 0; row < from.rows; row += kLanes<float>) {
    const int64_t rows = std::min(kLanes<float>, from.rows - row);
    quantize_rows({from.row(row), rows, from.cols, from.stride},
                  {scratch, rows, to.words, to.words}, scales + row);
    transpose_words<float>(reinterpret_cast<const std::byte*>(scratch),
                           to.words * int64_t{sizeof(float)}, rows,
                           {to.column(row), to.words, to.width});
  }
}

}  // namespace tabiya::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
