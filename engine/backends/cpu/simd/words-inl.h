// The words that a matmul's innermost loop multiplies.
//
// K is the axis that is summed over, and a "term" is one index along it. A word is one float or
// double, or 32 bits of narrower terms that are neighbours along K, which is what the CPU's dot
// products take. Vectors of such words, and of their integer sums, have the type of floats.
#if defined(TABIYA_WORDS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TABIYA_WORDS_INL_H
#undef TABIYA_WORDS_INL_H
#else
#define TABIYA_WORDS_INL_H
#endif

#include <cstring>

#include "tabiya/engine/backends/cpu/simd/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tabiya::cpu::simd::HWY_NAMESPACE {

/// Two 16-bit integers.
struct Int16Pair {};
/// The same, multiplied and added in one instruction of VNNI.
struct VnniInt16Pair {};
/// Four 8-bit integers. The right operand's are signed, and the left one's start at kMinLeftInt8.
struct Int8Quad {};

inline constexpr bool kIsX86 = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;
inline constexpr int kMinLeftInt8 = kIsX86 ? 0 : -128;

/// Returns `use(S())` for the CPU's fastest kind of 16-bit pair.
template <class Use>
HWY_INLINE auto with_int16_pair(const Use& use) {
  if constexpr (kIsX86) {
    if (has_integer_dot()) return use(VnniInt16Pair());
  }
  return use(Int16Pair());
}

template <class S>
inline constexpr bool kIsInteger = std::is_empty_v<S>;
template <class S>
inline constexpr int64_t kTermsPerWord = std::is_same_v<S, Int8Quad>   ? 4
                                         : std::is_floating_point_v<S> ? 1
                                                                       : 2;

/// Six rows of this many vectors make 12 accumulators for AVX2's 16 registers, or 24 for 32.
inline constexpr int kPanelVectors = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_SCALAR ? 2 : 4;
template <class T>
inline constexpr int64_t kPanelCols = kPanelVectors * kLanes<T>;
inline constexpr int kStripRows = 6;

using Words32 = hn::Vec<hn::ScalableTag<float>>;

/// Adds the dot product of each pair of words to the integer in their lane of `sum`. On x86 this is
/// assembly: no Highway target includes VNNI, and g++ 12 spills the sums of the intrinsics.
template <class S>
HWY_INLINE Words32 add_integer_products(Words32 a, Words32 b, Words32 sum) {
#if HWY_TARGET == HWY_AVX3
#define TABIYA_VNNI(name) asm(name " %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw))
#else
#define TABIYA_VNNI(name) \
  asm("%{vex%} " name " %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw))
#endif
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  if constexpr (std::is_same_v<S, Int8Quad>) {
    TABIYA_VNNI("vpdpbusd");
  } else if constexpr (std::is_same_v<S, VnniInt16Pair>) {
    TABIYA_VNNI("vpdpwssd");
  } else {
    // With a member of a struct as one of two outputs, g++ keeps the whole tile in memory.
    decltype(sum.raw) total = sum.raw, products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+v"(total), "=&v"(products)
        : "v"(a.raw), "v"(b.raw));
    sum.raw = total;
  }
  return sum;
#elif HWY_TARGET == HWY_NEON
  if constexpr (std::is_same_v<S, Int8Quad>) {
    asm(".arch armv8.2-a+crypto+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(a.raw), "w"(b.raw));
    return sum;
  } else {
    // The words' first terms go to the lower half. A tile's rows share this shuffle.
    const int16x8_t pairs = vreinterpretq_s16_f32(b.raw);
    const uint8x16_t order = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    const int16x8_t terms = vreinterpretq_s16_u8(vqtbl1q_u8(vreinterpretq_u8_s16(pairs), order));
    asm("smlal %0.4s, %1.4h, %2.h[0]\n\tsmlal2 %0.4s, %1.8h, %2.h[1]"
        : "+&w"(sum.raw)
        : "w"(terms), "x"(a.raw));
    return sum;
  }
#else
  const hn::ScalableTag<float> d;
  const hn::RebindToSigned<decltype(d)> ints;
  const auto low = [&](Words32 x) {
    const auto bits = hn::BitCast(hn::RebindToUnsigned<decltype(d)>(), x);
    return hn::ShiftRight<16>(hn::BitCast(ints, hn::ShiftLeft<16>(bits)));
  };
  const auto high = [&](Words32 x) { return hn::ShiftRight<16>(hn::BitCast(ints, x)); };
  return hn::BitCast(d, hn::BitCast(ints, sum) + low(a) * low(b) + high(a) * high(b));
#endif
#undef TABIYA_VNNI
}

/// Returns sum + (the word at `a`) * b. The word is multiplied by kUses vectors in all.
template <class S, int kUses, class D>
HWY_INLINE hn::Vec<D> multiply_add(D d, const std::byte* a, hn::Vec<D> b, hn::Vec<D> sum) {
  hn::TFromD<D> word;
  std::memcpy(&word, a, sizeof word);
#if HWY_TARGET == HWY_AVX3
  // A separate load for each multiplication would be the bottleneck.
  if constexpr (std::is_same_v<S, VnniInt16Pair> && kUses == 1) {
    asm("vpdpwssd %2%{1to16%}, %1, %0"
        : "+v"(sum.raw)
        : "v"(b.raw), "m"(*reinterpret_cast<const std::byte(*)[sizeof word]>(a)));
    return sum;
  } else if constexpr (std::is_same_v<S, BFloat16> && kUses == 1) {
    asm("vdpbf16ps %2%{1to16%}, %1, %0"
        : "+v"(sum.raw)
        : "v"(b.raw), "m"(*reinterpret_cast<const std::byte(*)[sizeof word]>(a)));
    return sum;
  } else if constexpr (std::is_same_v<S, BFloat16>) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(hn::Set(d, word).raw), "v"(b.raw));
    return sum;
  }
#endif
  if constexpr (kIsInteger<S>) return add_integer_products<S>(hn::Set(d, word), b, sum);
  return hn::MulAdd(hn::Set(d, word), b, sum);
}

/// The sums of a tile: kRows rows of words, `stride` bytes apart, by a dense panel of kVectors.
template <class S, int kRows, int kVectors>
struct TileSums {
  struct Nothing {
    void operator()() const {}
  };

  Words32 sums[kRows][kVectors];

  /// `words` is at least 1. `between()` is called once for each.
  template <class Between = Nothing>
  HWY_INLINE TileSums(const std::byte* a, int64_t stride, const float* b, int64_t words,
                      const Between& between = {}) {
    const hn::ScalableTag<float> d;
    each([&](Words32& sum, int, int64_t) TABIYA_INLINE { sum = hn::Zero(d); });
    const float* const end = b + words * kVectors * kLanes<float>;
    do {
      between();
      Words32 panel[kVectors];
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) panel[j] = get(d, b + j * kLanes<float>);
      each([&](Words32& sum, int i, int64_t col) TABIYA_INLINE {
        sum = multiply_add<S, kVectors>(d, a + i * stride, panel[col / kLanes<float>], sum);
      });
      a += sizeof(float);
      b += kVectors * kLanes<float>;
    } while (b != end);
  }

  /// Calls `visit(sum, row, column)`.
  template <class Visit>
  HWY_INLINE void each(const Visit& visit) {
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) visit(sums[i][j], i, j * kLanes<float>);
    }
  }
};

/// Converts a vector of integer sums to floats.
HWY_INLINE Words32 value_of_integers(Words32 sums) {
  const hn::ScalableTag<float> d;
  return hn::ConvertTo(d, hn::BitCast(hn::RebindToSigned<decltype(d)>(), sums));
}

/// Adding this to a small float rounds it, and leaves the integer in the sum's low bits.
inline constexpr float kRoundingShift = 0x1.8p23F;

/// Stores the low bits of a strip's lanes as consecutive integers of the unsigned type Term.
template <class Term, class D, int kCount>
HWY_INLINE void store_terms(Strip<D, kCount> strip, const typename Strip<D, kCount>::Values& x,
                            Term* row) {
  const hn::RebindToUnsigned<D> bits;
  Term* const to = row + strip.col;
  if constexpr (hn::MaxLanes(D()) == 1) {
    for (int j = 0; j < kCount; ++j)
      to[j] = static_cast<Term>(hn::GetLane(hn::BitCast(bits, x[j])));
  } else {
#if HWY_TARGET != HWY_SCALAR
    if constexpr (kCount == 1) {
      const hn::Rebind<Term, D> terms;
      hn::StoreU(hn::TruncateTo(terms, hn::BitCast(bits, x[0])), terms, to);
    } else {
      const hn::Repartition<Term, D> terms;
      const hn::Repartition<uint16_t, D> halves;
      const auto first =
          hn::ConcatEven(halves, hn::BitCast(halves, x[1]), hn::BitCast(halves, x[0]));
      const auto last =
          hn::ConcatEven(halves, hn::BitCast(halves, x[3]), hn::BitCast(halves, x[2]));
      if constexpr (sizeof(Term) == 2) {
        hn::StoreU(first, terms, to);
        hn::StoreU(last, terms, to + hn::Lanes(terms));
      } else {
        hn::StoreU(hn::ConcatEven(terms, hn::BitCast(terms, last), hn::BitCast(terms, first)),
                   terms, to);
      }
    }
#endif
  }
}

/// Rounds a group's rows to integers. `scaled(d, r, i)` gives their values plus kRoundingShift.
template <class Term, class Scaled>
HWY_INLINE void round_rows(const RowGroup<float>& rows, const Matrix<Term>& to,
                           const Scaled& scaled) {
  const auto terms = rows.of(to);
  rows.each_strip([&](const auto strip) TABIYA_INLINE {
    for (int64_t r = 0; r < rows.rows; ++r) store_terms(strip, strip.row(r, scaled), terms.row(r));
  });
}

}  // namespace tabiya::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
