// Helpers for vector code. Highway includes this once for each instruction set, and toggles the
// guard in between.
#if defined(TABIYA_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TABIYA_LANES_INL_H
#undef TABIYA_LANES_INL_H
#else
#define TABIYA_LANES_INL_H
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>

#include "tabiya/engine/backends/cpu/simd/simd.h"

#ifndef TABIYA_INLINE
/// For lambdas, which must be compiled for the same instruction set as their callers.
#define TABIYA_INLINE HWY_ATTR __attribute__((always_inline))

// Highway dispatches on plain functions, so a template `name` gets one for each type. The
// INSTANTIATE macros go in the instruction set's namespace, and the DISPATCH ones under HWY_ONCE.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define TABIYA_INSTANTIATE_WIDE(Args, name)                \
  void name##_f32(const Args<float>& args) { name(args); } \
  void name##_f64(const Args<double>& args) { name(args); }
#define TABIYA_INSTANTIATE(Args, name) \
  TABIYA_INSTANTIATE_WIDE(Args, name)  \
  void name##_bf16(const Args<BFloat16>& args) { name(args); }
#define TABIYA_DISPATCH_ONE(Args, function) \
  HWY_EXPORT(function);                     \
  template <>                               \
  void run(const Args& args) {              \
    HWY_DYNAMIC_DISPATCH(function)(args);   \
  }
#define TABIYA_DISPATCH_WIDE(Args, name)       \
  TABIYA_DISPATCH_ONE(Args<float>, name##_f32) \
  TABIYA_DISPATCH_ONE(Args<double>, name##_f64)
#define TABIYA_DISPATCH(Args, name) \
  TABIYA_DISPATCH_WIDE(Args, name)  \
  TABIYA_DISPATCH_ONE(Args<BFloat16>, name##_bf16)
// NOLINTEND(bugprone-macro-parentheses)

namespace tabiya::cpu::simd {
/// What has_bf16() returns. Vector code reads it here, since a call would cost it its registers.
extern bool bf16_instructions;
}  // namespace tabiya::cpu::simd
#endif

HWY_BEFORE_NAMESPACE();
namespace tabiya::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
inline constexpr int64_t kLanes = HWY_LANES(T);

/// Calls `body(d, i)` over [0, count): with whole vectors, then with four lanes, then with one.
template <class T, class Body>
HWY_INLINE void for_lanes(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) body(hn::ScalableTag<T>(), i);
  if constexpr (kLanes<T> > 4) {
    for (; i + 4 <= count; i += 4) body(hn::CappedTag<T, 4>(), i);
  }
  if constexpr (kLanes<T> > 1) {
    for (; i < count; ++i) body(hn::CappedTag<T, 1>(), i);
  }
}

/// Highway's SumOfLanes adds in an order that depends on its version, and so would the results.
template <class D>
HWY_INLINE hn::TFromD<D> sum_of_lanes([[maybe_unused]] D d, hn::Vec<D> x) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (hn::MaxLanes(D()) > 1) {
    const hn::Half<D> half;
    return sum_of_lanes(half, hn::LowerHalf(half, x) + hn::UpperHalf(half, x));
  }
#endif
  return hn::GetLane(x);
}

/// Calls `body(d, i)` over [0, count), and sums the vectors that it returns.
template <class T, class Body>
HWY_INLINE T sum_lanes(int64_t count, const Body& body) {
  const hn::ScalableTag<T> d;
  auto sums = hn::Zero(d);
  int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) sums = sums + body(d, i);
  T sum = sum_of_lanes(d, sums);
  if constexpr (kLanes<T> > 1) {
    for (; i < count; ++i) sum += hn::GetLane(body(hn::CappedTag<T, 1>(), i));
  }
  return sum;
}

/// Like sum_lanes(), but returns the maximum. A NaN may or may not be passed on.
template <class T, class Body>
HWY_INLINE T max_lanes(int64_t count, const Body& body) {
  const hn::ScalableTag<T> d;
  auto maxima = hn::Set(d, -std::numeric_limits<T>::infinity());
  int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) maxima = hn::Max(maxima, body(d, i));
  T most = hn::GetLane(hn::MaxOfLanes(d, maxima));
  if constexpr (kLanes<T> > 1) {
    for (; i < count; ++i) most = std::max(most, hn::GetLane(body(hn::CappedTag<T, 1>(), i)));
  }
  return most;
}

/// A constant in the precision of `d`.
template <class D>
HWY_INLINE hn::Vec<D> splat(D d, double value) {
  return hn::Set(d, static_cast<hn::TFromD<D>>(value));
}

template <class D>
HWY_INLINE hn::Vec<D> get(D d, const hn::TFromD<D>* from) {
  return hn::LoadU(d, from);
}

template <class D>
HWY_INLINE hn::Vec<D> get(D d, const BFloat16* from) {
  const auto halves = hn::LoadU(hn::Rebind<uint16_t, D>(), reinterpret_cast<const uint16_t*>(from));
  return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), halves)));
}

/// Rounds each lane to the nearest bf16, with ties to even, and leaves that in its upper half. A
/// signalling NaN, which arithmetic never gives, may become an infinity.
template <class D>
HWY_INLINE hn::Vec<hn::RebindToUnsigned<D>> round_to_upper_halves(D, hn::Vec<D> value) {
  const hn::RebindToUnsigned<D> bits;
  const auto wide = hn::BitCast(bits, value);
#if HWY_TARGET == HWY_AVX3
  if constexpr (hn::MaxLanes(D()) == 16) {
    // Masks save two instructions.
    const auto half = hn::IfThenElse(hn::TestBit(wide, hn::Set(bits, 0x10000)),
                                     hn::Set(bits, 0x8000), hn::Set(bits, 0x7fff));
    const __mmask16 numbers = _mm512_cmp_ps_mask(value.raw, value.raw, _CMP_ORD_Q);
    return {_mm512_mask_add_epi32(wide.raw, numbers, wide.raw, half.raw)};
  }
#endif
  const auto odd = hn::And(hn::ShiftRight<16>(wide), hn::Set(bits, 1));
  return hn::IfThenElse(hn::RebindMask(bits, hn::IsNaN(value)),
                        hn::Or(wide, hn::Set(bits, 0x400000)), wide + odd + hn::Set(bits, 0x7fff));
}

/// The bits of each lane as a bf16. Highway's own conversion truncates.
template <class D>
HWY_INLINE hn::Vec<hn::Rebind<uint16_t, D>> round_exactly(D d, hn::Vec<D> value) {
  const auto halves = hn::ShiftRight<16>(round_to_upper_halves(d, value));
#if HWY_TARGET == HWY_AVX3
  if constexpr (hn::MaxLanes(D()) == 16) return {_mm512_cvtepi32_epi16(halves.raw)};
#endif
  return hn::DemoteTo(hn::Rebind<uint16_t, D>(), hn::BitCast(hn::RebindToSigned<D>(), halves));
}

#if HWY_TARGET == HWY_AVX3
/// Rounds to bf16 in one instruction, which flushes denormals. No Highway target includes it.
template <class D>
HWY_INLINE hn::Vec<hn::Rebind<uint16_t, D>> round_natively(D, hn::Vec<D> value) {
  hn::Vec<hn::Rebind<uint16_t, D>> halves;
  asm volatile("vcvtneps2bf16 %1, %0" : "=v"(halves.raw) : "v"(value.raw));
  return halves;
}

/// Rounds two whole vectors into one, also in one instruction.
HWY_INLINE hn::Vec512<float> round_natively(hn::Vec512<float> first, hn::Vec512<float> second) {
  hn::Vec512<float> both;
  asm volatile("vcvtne2ps2bf16 %1, %2, %0" : "=v"(both.raw) : "v"(first.raw), "v"(second.raw));
  return both;
}
#endif

template <class D>
HWY_INLINE void put(hn::Vec<D> value, D d, hn::TFromD<D>* to) {
  hn::StoreU(value, d, to);
}

template <class D>
HWY_INLINE void put(hn::Vec<D> value, D d, BFloat16* to) {
  const hn::Rebind<uint16_t, D> halves;
  auto* const bits = reinterpret_cast<uint16_t*>(to);
#if HWY_TARGET == HWY_AVX3
  if (HWY_LIKELY(bf16_instructions)) return hn::StoreU(round_natively(d, value), halves, bits);
#endif
  hn::StoreU(round_exactly(d, value), halves, bits);
}

template <class D, class S>
HWY_INLINE void put(hn::Vec<D> value, D d, S* to, Write mode) {
  put(mode == Write::kAdd ? value + get(d, to) : value, d, to);
}

/// Whether to write an array with non-temporal stores. They avoid reading it first, and an array
/// this large would only evict the inputs, and then itself.
template <class T>
HWY_INLINE bool streams(const T* to, int64_t count) {
  constexpr int64_t kMinBytes = 4 << 20;
  return count * int64_t{sizeof(T)} >= kMinBytes && reinterpret_cast<uintptr_t>(to) % 64 == 0;
}

/// Writes `body(i)` for each vector of an array for which streams() holds.
template <class T, class Body>
HWY_INLINE void stream(T* to, int64_t count, const Body& body) {
  for (int64_t i = 0; i < count; i += kLanes<T>) hn::Stream(body(i), hn::ScalableTag<T>(), to + i);
  hwy::FlushStream();
}

/// Stores two vectors, one after the other.
template <class D, class S>
HWY_INLINE void put_two(hn::Vec<D> first, hn::Vec<D> second, D d, S* to) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (std::is_same_v<S, BFloat16>) {
    if (HWY_LIKELY(bf16_instructions))
      return put(round_natively(first, second), d, reinterpret_cast<float*>(to));
    const hn::Repartition<uint16_t, D> halves;
    return hn::StoreU(hn::ConcatOdd(halves, hn::BitCast(halves, round_to_upper_halves(d, second)),
                                    hn::BitCast(halves, round_to_upper_halves(d, first))),
                      halves, reinterpret_cast<uint16_t*>(to));
  }
#endif
  put(first, d, to);
  put(second, d, to + hn::Lanes(d));
}

/// Calls `use` with a pointer to the elements of a run of f32 or bf16.
template <class Use>
HWY_INLINE void with_floats(const Run& run, const Use& use) {
  if (run.dtype == DType::kBF16) return use(reinterpret_cast<BFloat16*>(run.data));
  use(reinterpret_cast<float*>(run.data));
}

// Whether Min and Max can keep a NaN, which Highway does not promise. x86's return their second
// operand if either is a NaN.
inline constexpr bool kLimitsKeepNaN = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;
template <class D>
HWY_INLINE hn::Vec<D> at_least(D d, hn::Vec<D> x, double low) {
  if constexpr (kLimitsKeepNaN) return hn::Max(splat(d, low), x);
  return hn::IfThenElse(x < splat(d, low), splat(d, low), x);
}
template <class D>
HWY_INLINE hn::Vec<D> at_most(D d, hn::Vec<D> x, double high) {
  if constexpr (kLimitsKeepNaN) return hn::Min(splat(d, high), x);
  return hn::IfThenElse(x > splat(d, high), splat(d, high), x);
}

/// Applies a scalar function, for the f64 paths, where precision counts and speed does not.
template <class D>
HWY_INLINE hn::Vec<D> each_lane(D d, hn::Vec<D> x, double (*function)(double)) {
  double lanes[kLanes<double>];
  hn::StoreU(x, d, lanes);
  for (size_t i = 0; i < hn::Lanes(d); ++i) lanes[i] = function(lanes[i]);
  return hn::LoadU(d, lanes);
}

template <class D>
inline constexpr bool kIsDouble = std::is_same_v<hn::TFromD<D>, double>;

/// e^x for x <= 88, within 4e-7 in f32. It is exactly 0 from -88 down to -inf, and keeps a NaN.
template <class D>
HWY_INLINE hn::Vec<D> exponential(D d, hn::Vec<D> x) {
  if constexpr (kIsDouble<D>) {
    return each_lane(d, x, std::exp);
  } else {
    x = at_least(d, x, -88);
    // Adding 1.5 * 2^23 rounds x / ln 2 to a whole n, and leaves n + 127, the exponent field of
    // 2^n, in the low bits. At -88 that field is 0.
    const auto shift = splat(d, 0x1.8p23 + 127);
    const auto shifted = hn::MulAdd(x, splat(d, std::numbers::log2e), shift);
    const auto n = shifted - shift;
    const hn::RebindToUnsigned<D> bits;
    const auto power = hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(bits, shifted)));
    // r = x - n ln 2. Unless it is fused, the product must be made exact by splitting ln 2.
    constexpr double kHead = HWY_NATIVE_FMA ? std::numbers::ln2 : 0.693145751953125;
    auto r = hn::NegMulAdd(n, splat(d, kHead), x);
    if constexpr (!HWY_NATIVE_FMA) r = hn::NegMulAdd(n, splat(d, std::numbers::ln2 - kHead), r);
    auto series = hn::MulAdd(r, splat(d, 0.008290314), splat(d, 0.041897930));
    series = hn::MulAdd(r, series, splat(d, 0.166676362));
    series = hn::MulAdd(r, series, splat(d, 0.499991495));
    series = hn::MulAdd(r, series, splat(d, 0.999999702));
    return hn::MulAdd(r, series, splat(d, 1)) * power;
  }
}

}  // namespace tabiya::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
