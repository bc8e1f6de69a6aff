// Faster forms of attention and Mish for a plan that multiplies integers. Their relative error is
// about 1e-4.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tabiya/engine/backends/cpu/simd/approximate.cc"
#include <hwy/foreach_target.h>

#include "tabiya/engine/backends/cpu/simd/gemm_quantize-inl.h"
#include "tabiya/engine/backends/cpu/simd/packed.h"

HWY_BEFORE_NAMESPACE();
namespace tabiya::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr int64_t kStep = kLanes<float>;
constexpr int64_t kLineFloats = kCacheLine / sizeof(float);
constexpr int64_t kBlockRows = 16;
/// The greatest weight in a row of attention becomes 2 to this power.
constexpr int kWeightBits = 12;

/// 2^x, within 8e-5 unless it is below 1e-37 or above 1e37. It keeps a NaN.
template <class D>
HWY_INLINE hn::Vec<D> power_of_two(D d, hn::Vec<D> x) {
  const auto of_fraction = [&](hn::Vec<D> f) TABIYA_INLINE {
    const auto series = hn::MulAdd(f, splat(d, 0.07802452), splat(d, 0.22606716));
    return hn::MulAdd(f, hn::MulAdd(f, series, splat(d, 0.69583354)), splat(d, 0.99992522));
  };
#if HWY_TARGET == HWY_AVX3
  if constexpr (hn::MaxLanes(D()) == kStep) {
    // Scalef multiplies by 2 to the floor of x.
    const hn::Vec<D> fraction{_mm512_reduce_ps(x.raw, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)};
    return {_mm512_scalef_ps(of_fraction(fraction).raw, x.raw)};
  }
#endif
  x = at_most(d, at_least(d, x, -126), 126);
  const auto whole = hn::Floor(x);
  const auto exponent =
      hn::BitCast(hn::RebindToUnsigned<D>(), whole + splat(d, kRoundingShift + 127));
  return of_fraction(x - whole) * hn::BitCast(d, hn::ShiftLeft<23>(exponent));
}

void mish_in_place(float* values, int64_t count) {
  // With e = exp(x), tanh(softplus(x)) = 1 - 1 / (e² / 2 + e + 1).
  for_lanes<float>(count, [=](auto d, int64_t i) TABIYA_INLINE {
    const auto x = get(d, values + i);
    const auto e = power_of_two(d, x * splat(d, std::numbers::log2e));
    const auto divisor = hn::MulAdd(hn::MulAdd(e, splat(d, 0.5), splat(d, 1)), e, splat(d, 1));
    if constexpr (HWY_TARGET == HWY_AVX3 && hn::MaxLanes(decltype(d)()) == kStep) {
      put(hn::NegMulAdd(x, hn::ApproximateReciprocal(divisor), x), d, values + i);
    } else {
      put(x - x / divisor, d, values + i);
    }
  });
}

/// One factor for a whole matrix, which takes its greatest magnitude to `limit`.
HWY_INLINE Scaling scaling_of(const Matrix<const float> x, float limit) {
  const hn::ScalableTag<float> all;
  Words32 even = hn::Zero(all), odd = even;
  // A last vector overlaps the one before it.
  for (int64_t col = 0; col < x.cols; col += kStep) {
    const float* at = x.data + std::min(col, x.cols - kStep);
    for (int64_t row = 0; row < x.rows; row += 2, at += 2 * x.stride) {
      even = max_magnitude(even, hn::Abs(get(all, at)));
      odd = max_magnitude(odd, hn::Abs(get(all, at + x.stride)));
    }
  }
  const hn::RebindToSigned<decltype(all)> bits;
  const auto most = hn::MaxOfLanes(bits, hn::BitCast(bits, max_magnitude(even, odd)));
  return {hn::BitCast(all, most), limit};
}

/// Rounds x to rows of x.cols / 2 words, and returns their scale.
HWY_INLINE float round_to_words(const Matrix<const float> x, float* to) {
  const hn::ScalableTag<float> d;
  const Scaling scaling = scaling_of(x, integer_limit(x.cols));
  for (int64_t next = 0; next < x.cols; next += kStep) {
    const Strip<hn::ScalableTag<float>, 1> strip{std::min(next, x.cols - kStep)};
    for (int64_t row = 0; row < x.rows; ++row) {
      const auto rounded =
          hn::MulAdd(get(d, x.row(row) + strip.col), scaling.factors, hn::Set(d, kRoundingShift));
      store_terms(strip, {rounded}, reinterpret_cast<uint16_t*>(to) + row * x.cols);
    }
  }
  return hn::GetLane(scaling.scales);
}

/// Rounds v to a panel for each vector of its columns, the last of which may overlap the one before
/// it. Returns their scale.
HWY_INLINE float round_to_panels(const Matrix<const float> v, float* to) {
  const hn::ScalableTag<float> d;
  const int64_t limit = std::min<int64_t>(INT16_MAX, INT32_MAX / v.rows / ((1 << kWeightBits) + 1));
  const Scaling scaling = scaling_of(v, static_cast<float>(limit));
  const auto rounded = [&](const float* at) TABIYA_INLINE {
    return hn::MulAdd(get(d, at), scaling.factors, hn::Set(d, kRoundingShift));
  };
  for (int64_t col = 0; col < v.cols; col += kStep) {
    const float* at = v.data + std::min(col, v.cols - kStep);
    for (int64_t row = 0; row < v.rows; row += 2, at += 2 * v.stride, to += kStep) {
      put(pairs_of(d, rounded(at), rounded(at + v.stride)), d, to);
    }
  }
  return hn::GetLane(scaling.scales);
}

/// Writes 2^kWeightBits times each row's softmax numerators as words, and each row's sum of them.
HWY_NOINLINE void exponentiate(const Matrix<const float> scores, float* words, float* sums) {
  const hn::ScalableTag<float> all;
  const Matrix<uint16_t> terms{reinterpret_cast<uint16_t*>(words), scores.rows, scores.cols,
                               scores.cols};
  for (int64_t first = 0; first < kBlockRows; first += kStep) {
    const RowGroup<float> rows{first, kStep, scores.cols};
    const auto score = rows.reader(scores);
    const auto log2e = splat(all, std::numbers::log2e);
    const PerRow<float> most(rows.maxima(score));
    Words32 totals[kStep];
    for (int64_t r = 0; r < kStep; ++r) {
      Words32 total = hn::Zero(all);
      for (int64_t col = 0; col < scores.cols; col += 4 * kStep) {
        const Strip<hn::ScalableTag<float>, 4> strip{col};
        auto weights = strip.row(r, [&](auto d, int64_t, int64_t i) TABIYA_INLINE {
          return power_of_two(
              d, hn::MulAdd(score(d, r, i) - most(d, r), log2e, splat(d, kWeightBits)));
        });
        total += (weights[0] + weights[1]) + (weights[2] + weights[3]);
        strip.each([&](int j, int64_t)
                       TABIYA_INLINE { weights[j] += hn::Set(all, kRoundingShift); });
        store_terms(strip, weights, terms.row(first + r));
      }
      totals[r] = total;
    }
    put(fold_lanes<float>(totals, [](auto a, auto b) TABIYA_INLINE { return a + b; }), all,
        sums + first);
  }
}

const std::byte* bytes_of(const float* x) { return reinterpret_cast<const std::byte*>(x); }

/// scores = scale * queries keys + bias, for a block of rows. The bias is optional.
template <class S>
HWY_NOINLINE void score_block(const float* queries, const Panels<float> keys, float scale,
                              const Matrix<const float> bias, const Matrix<float> scores) {
  const hn::ScalableTag<float> d;
  for (int64_t key = 0; key < scores.cols; key += kPanelCols<float>) {
    for (int64_t row = 0; row < kBlockRows; row += 4) {
      TileSums<S, 4, kPanelVectors> tile(bytes_of(queries + row * keys.words), 4 * keys.words,
                                         keys.data + key * keys.words, keys.words);
      tile.each([&](Words32& sum, int i, int64_t j) TABIYA_INLINE {
        // The next block's bias, or the next head's, follows in memory.
        if (bias && j % kLineFloats == 0)
          __builtin_prefetch(bias.row(kBlockRows + row + i) + key + j, 0, 2);
        const auto offset = bias ? get(d, bias.row(row + i) + key + j) : hn::Zero(d);
        put(hn::MulAdd(value_of_integers(sum), hn::Set(d, scale), offset), d,
            scores.row(row + i) + key + j);
      });
    }
  }
}

template <class S>
void attend_as(const AttentionHead& head, float* space) {
  const hn::ScalableTag<float> d;
  const int64_t queries = head.q.rows, keys = head.k.rows, words = head.q.cols / 2;
  const auto take = [&](int64_t count) { return std::exchange(space, space + count); };
  const Matrix<float> scores{take(kBlockRows * keys), kBlockRows, keys, keys};
  float* const weights = take(kBlockRows * keys / 2);
  float* const rows_of_words = take(std::max(queries, keys) * words);
  const Panels<float> key_panels{take(keys * words), words, kPanelCols<float>};

  auto scale = static_cast<float>(head.scale);
  scale *= round_to_words(head.k.as<const float>(), rows_of_words);
  for (int64_t key = 0; key < keys; key += kStep) {
    transpose_words<float>(bytes_of(rows_of_words + key * words), 4 * words, kStep,
                           {key_panels.data + key / kPanelCols<float> * kPanelCols<float> * words +
                                key % kPanelCols<float>,
                            words, key_panels.width});
  }
  scale *= round_to_words(head.q.as<const float>(), rows_of_words);
  const float value_scale = round_to_panels(head.v.as<const float>(), space);
  const auto out = head.out.as<float>();

  for (int64_t first = 0; first < queries; first += kBlockRows) {
    score_block<S>(rows_of_words + first * words, key_panels, scale,
                   head.bias.row_range(first, first + kBlockRows).as<const float>(), scores);
    float shares[kBlockRows];
    exponentiate(scores.readable(), weights, shares);
    for (int64_t row = 0; row < kBlockRows; row += kStep) {
      put(hn::Set(d, value_scale) / get(d, shares + row), d, shares + row);
    }
    for (int64_t col = 0; col < out.cols; col += kStep) {
      for (int64_t row = 0; row < kBlockRows; row += 8) {
        TileSums<S, 8, 1> tile(bytes_of(weights + row * keys / 2), 2 * keys, space + col * keys / 2,
                               keys / 2);
        tile.each([&](Words32& sum, int i, int64_t) TABIYA_INLINE {
          put(value_of_integers(sum) * hn::Set(d, shares[row + i]), d,
              out.row(first + row + i) + std::min(col, out.cols - kStep));
        });
      }
    }
  }
}

void attend_integers(const AttentionHead& head, std::byte* space) {
  with_int16_pair([&]<class S>(S) { attend_as<S>(head, reinterpret_cast<float*>(space)); });
}

int64_t integer_head_space(const Tile& q, const Tile& v) {
  const bool fits = q.rows % kBlockRows == 0 && v.rows % std::max(4 * kStep, kBlockRows) == 0 &&
                    q.cols % 2 == 0 && std::min(q.cols, v.cols) >= kStep;
  const int64_t floats = (2 * kBlockRows + v.cols + kStep) * v.rows + (q.rows + v.rows) * q.cols;
  return fits ? floats * int64_t{sizeof(float)} : 0;
}

}  // namespace
}  // namespace tabiya::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tabiya::cpu::simd {

HWY_EXPORT(mish_in_place);
void approximate_mish(float* values, int64_t count) {
  HWY_DYNAMIC_DISPATCH(mish_in_place)(values, count);
}

HWY_EXPORT(integer_head_space);
int64_t space_to_attend_in_integers(const Tile& q, const Tile& v) {
  return HWY_DYNAMIC_DISPATCH(integer_head_space)(q, v);
}

HWY_EXPORT(attend_integers);
void attend_in_integers(const AttentionHead& head, std::byte* space) {
  HWY_DYNAMIC_DISPATCH(attend_integers)(head, space);
}

}  // namespace tabiya::cpu::simd
#endif
