// Packs f32 or bf16 operands as pairs of 16-bit integers. Within one block along K, each row of a
// and each column of b has its own scale, which takes its greatest magnitude to the block's limit.
#if defined(TABIYA_GEMM_QUANTIZE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TABIYA_GEMM_QUANTIZE_INL_H
#undef TABIYA_GEMM_QUANTIZE_INL_H
#else
#define TABIYA_GEMM_QUANTIZE_INL_H
#endif

#include "tabiya/engine/backends/cpu/simd/gemm_pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tabiya::cpu::simd::HWY_NAMESPACE {

/// The most columns in a quantized block. That many floats also hold a vector's worth of its rows.
inline constexpr int64_t kMaxQuantizedCols = 4096;
/// A pass over columns takes this many rows of 32-bit words at a time.
inline constexpr int64_t kRowsAtOnce = 8;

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

/// Joins the low halves of two vectors' lanes into words.
template <class D>
HWY_INLINE hn::Vec<D> pairs_of(D d, hn::Vec<D> first, hn::Vec<D> second) {
  const hn::RebindToUnsigned<D> bits;
  const auto high = hn::ShiftLeft<16>(hn::BitCast(bits, second));
  return hn::BitCast(d, hn::OrAnd(high, hn::BitCast(bits, first), hn::Set(bits, 0xffff)));
}

/// Quantizes a matrix whose columns are indexed by K into rows of words. `scales` needs room for a
/// vector after its end.
template <class From>
void quantize_rows(const Matrix<const From> from, const Matrix<float> to, float* scales) {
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

#if HWY_TARGET == HWY_AVX3
/// The same for bf16, which a vector takes two to a lane, with no shuffle.
inline void quantize_rows(const Matrix<const BFloat16> from, const Matrix<float> to,
                          float* scales) {
  constexpr int64_t kStep = 2 * kLanes<float>;
  const hn::ScalableTag<float> d;
  const hn::RebindToUnsigned<decltype(d)> bits;
  const hn::Repartition<uint16_t, decltype(d)> halves;
  const float limit = integer_limit(from.cols);
  const int64_t whole = (from.cols - 1) / kStep * kStep;
  const auto last = hn::FirstN(halves, from.cols - whole);
  const auto last_words = hn::FirstN(d, (from.cols - whole + 1) / 2);
  const auto upper = [&](auto x) TABIYA_INLINE {
    return hn::BitCast(d, hn::BitCast(bits, x) & hn::Set(bits, 0xffff0000));
  };
  const auto lower = [&](auto x) TABIYA_INLINE {
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::BitCast(bits, x)));
  };
  for_row_groups<float>(from.rows, from.cols / 2, [&](const RowGroup<float> rows) TABIYA_INLINE {
    const auto row = [&](int64_t r) {
      return reinterpret_cast<const uint16_t*>(from.row(rows.first + r));
    };
    const auto no_sign = hn::Set(halves, 0x7fff);
    Words32 maxima[kLanes<float>];
    for (int64_t r = 0; r < kLanes<float>; ++r) {
      const uint16_t* const x = row(std::min(r, rows.rows - 1));
      auto most = hn::MaskedLoad(last, halves, x + whole) & no_sign;
      for (int64_t i = 0; r < rows.rows && i < whole; i += kStep)
        most = hn::Max(most, get(halves, x + i) & no_sign);
      maxima[r] = hn::BitCast(d, most);
    }
    const Words32 most = fold_lanes<float>(maxima, [&](Words32 a, Words32 b) TABIYA_INLINE {
      return hn::BitCast(d, hn::Max(hn::BitCast(halves, a), hn::BitCast(halves, b)));
    });
    const Scaling scaling(max_magnitude(upper(most), lower(most)), limit);
    put(scaling.scales, d, scales + rows.first);
    const PerRow<float> factors(scaling.factors);
    for (int64_t r = 0; r < rows.rows; ++r) {
      const uint16_t* const x = row(r);
      float* const words = to.row(rows.first + r);
      const auto rounded = [&, factor = factors(d, r)](auto pairs) TABIYA_INLINE {
        const auto shift = hn::Set(d, kRoundingShift);
        return pairs_of(d, hn::MulAdd(lower(pairs), factor, shift),
                        hn::MulAdd(upper(pairs), factor, shift));
      };
      for (int64_t i = 0; i < whole; i += kStep) put(rounded(get(halves, x + i)), d, words + i / 2);
      hn::BlendedStore(rounded(hn::MaskedLoad(last, halves, x + whole)), last_words, d,
                       words + whole / 2);
    }
  });
}
#endif

/// Sets `maxima` to each column's greatest magnitude, and pads it with zeros to whole vectors.
template <class From>
void column_magnitudes(const Matrix<const From> from, float* maxima) {
  const hn::ScalableTag<float> all;
  for (int64_t col = 0; col < from.cols; col += kLanes<float>)
    put(hn::Zero(all), all, maxima + col);
  for (int64_t end = from.rows; end > 0; end -= kRowsAtOnce) {
    const int64_t count = std::min(kRowsAtOnce, end);
    const RowGroup<float> rows{end - count, count, from.cols};
    const auto x = rows.reader(from);
    rows.each_strip([&](const auto strip) TABIYA_INLINE {
      auto most = strip.load(maxima);
      for (int64_t r = 0; r < rows.rows; ++r) {
        strip.each([&](int j, int64_t i) TABIYA_INLINE {
          most[j] = max_magnitude(most[j], hn::Abs(x(strip.d, r, i)));
        });
      }
      strip.store(most, maxima);
    });
  }
}

#if HWY_TARGET == HWY_AVX3
/// Magnitudes in bf16 compare as 16-bit integers, so they need no conversion.
inline void column_magnitudes(const Matrix<const BFloat16> from, float* maxima) {
  const hn::ScalableTag<uint16_t> d;
  constexpr int64_t kStep = kLanes<uint16_t>;
  alignas(kCacheLine) uint16_t halves[kMaxQuantizedCols];
  for (int64_t end = from.rows; end > 0; end -= 2 * kRowsAtOnce) {
    for (int64_t col = 0; col < from.cols; col += kStep) {
      const auto inside = hn::FirstN(d, std::min(kStep, from.cols - col));
      auto most = end == from.rows ? hn::Zero(d) : get(d, halves + col);
#pragma GCC unroll 4
      for (int64_t row = std::max<int64_t>(end - 2 * kRowsAtOnce, 0); row < end; ++row) {
        const auto x =
            hn::MaskedLoad(inside, d, reinterpret_cast<const uint16_t*>(from.row(row) + col));
        most = hn::Max(most, x & hn::Set(d, 0x7fff));
      }
      put(most, d, halves + col);
    }
  }
  const hn::ScalableTag<float> all;
  for (int64_t col = 0; col < from.cols; col += kLanes<float>)
    put(from.rows > 0 ? get(all, reinterpret_cast<BFloat16*>(halves) + col) : hn::Zero(all), all,
        maxima + col);
}
#endif

/// Quantizes a matrix whose rows are indexed by K into panels. `scales` and `factors`, which is
/// scratch, need room for its columns padded to whole vectors.
template <class From>
void quantize_columns(const Matrix<const From> from, const Panels<float> to, float* scales,
                      float* factors) {
  // Both passes take a few whole rows at a time, which is the order of their memory. Rows that lie
  // a power of two apart may not all fit in the cache, so each pass starts with the latest ones:
  // the first where the prefetch ended, and the second where the first ended.
  column_magnitudes(from, factors);
  const hn::ScalableTag<float> all;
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
        const From* x = from.row(first) + col + i;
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

/// Calls `use` with a tile of f32 or bf16 as a matrix.
template <class Use>
HWY_INLINE void with_matrix(const Tile& x, const Use& use) {
  x.dtype == DType::kBF16 ? use(x.as<const BFloat16>()) : use(x.as<const float>());
}

/// Quantizes the right operand [K, columns]. `scratch` has room for a vector's worth of rows of
/// words, and for the padded columns.
inline void quantize_panels(const Factor& b, const Panels<float>& to, float* scales,
                            float* scratch) {
  if (!b.transposed) {
    return with_matrix(
        b.tile, [&](auto from) TABIYA_INLINE { quantize_columns(from, to, scales, scratch); });
  }
  for (int64_t row = 0; row < b.tile.rows; row += kLanes<float>) {
    const int64_t rows = std::min(kLanes<float>, b.tile.rows - row);
    with_matrix(b.tile.row_range(row, row + rows), [&](auto from) TABIYA_INLINE {
      quantize_rows(from, {scratch, rows, to.words, to.words}, scales + row);
    });
    transpose_words<float>(reinterpret_cast<const std::byte*>(scratch),
                           to.words * int64_t{sizeof(float)}, rows,
                           {to.column(row), to.words, to.width});
  }
}

}  // namespace tabiya::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
