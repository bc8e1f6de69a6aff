// Helpers for vector code. Highway includes this once for each instruction set, and toggles the
// guard in between.
#if defined(TABIYA_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TABIYA_LANES_INL_H
#undef TABIYA_LANES_INL_H
#else
#define TABIYA_LANES_INL_H
#endif

#include <hwy/highway.h>

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "tabiya/engine/backends/cpu/simd/simd.h"

#ifndef TABIYA_INLINE
/// For lambdas, which must be compiled for the same instruction set as their callers.
#define TABIYA_INLINE HWY_ATTR __attribute__((always_inline))

// Highway dispatches on plain functions, so a template `name` gets one for each type. The first
// macro goes in the instruction set's namespace, and the second under HWY_ONCE.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define TABIYA_INSTANTIATE(Args, name)                     \
  void name##_f32(const Args<float>& args) { name(args); } \
  void name##_f64(const Args<double>& args) { name(args); }
#define TABIYA_DISPATCH(Args, name)         \
  HWY_EXPORT(name##_f32);                   \
  HWY_EXPORT(name##_f64);                   \
  template <>                               \
  void run(const Args<float>& args) {       \
    HWY_DYNAMIC_DISPATCH(name##_f32)(args); \
  }                                         \
  template <>                               \
  void run(const Args<double>& args) {      \
    HWY_DYNAMIC_DISPATCH(name##_f64)(args); \
  }
// NOLINTEND(bugprone-macro-parentheses)
#endif

HWY_BEFORE_NAMESPACE();
namespace tabiya::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
inline constexpr int64_t kLanes = HWY_LANES(T);

/// Calls `body(d, i)` over [0, count): with whole vectors, and then with one lane at a time.
template <class T, class Body>
HWY_INLINE void for_lanes(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) body(hn::ScalableTag<T>(), i);
  if constexpr (kLanes<T> > 1) {
    for (; i < count; ++i) body(hn::CappedTag<T, 1>(), i);
  }
}

/// The same, summing the vectors that `body` returns.
template <class T, class Body>
HWY_INLINE T sum_lanes(int64_t count, const Body& body) {
  const hn::ScalableTag<T> d;
  auto sums = hn::Zero(d);
  int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) sums = sums + body(d, i);
  T sum = hn::GetLane(hn::SumOfLanes(d, sums));
  if constexpr (kLanes<T> > 1) {
    for (; i < count; ++i) sum += hn::GetLane(body(hn::CappedTag<T, 1>(), i));
  }
  return sum;
}

/// The same for the greatest value. A NaN may or may not be passed on.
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
HWY_INLINE void put(hn::Vec<D> value, D d, hn::TFromD<D>* to, Write mode) {
  hn::StoreU(mode == Write::kAdd ? value + hn::LoadU(d, to) : value, d, to);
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

/// e^x for x <= 88, within 2e-7 in f32. It is exactly 0 from -87 down to -inf, and keeps a NaN.
template <class D>
HWY_INLINE hn::Vec<D> exponential(D d, hn::Vec<D> x) {
  if constexpr (kIsDouble<D>) {
    return each_lane(d, x, std::exp);
  } else {
    // Adding 1.5 * 2^23 rounds x / ln 2 to a whole n, and leaves n + 127, the exponent field of
    // 2^n, in the low bits.
    const auto shift = splat(d, 0x1.8p23 + 127);
    const auto shifted = hn::MulAdd(x, splat(d, 1.4426950408889634), shift);
    const auto n = shifted - shift;
    const hn::RebindToUnsigned<D> bits;
    const auto power = hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(bits, shifted)));
    // r = x - n ln 2, with ln 2 in two parts so that the first product is exact.
    auto r = hn::NegMulAdd(n, splat(d, 0.693145751953125), x);
    r = hn::NegMulAdd(n, splat(d, 1.428606820309417e-6), r);
    auto series = hn::MulAdd(r, splat(d, 0.008290314), splat(d, 0.041897930));
    series = hn::MulAdd(r, series, splat(d, 0.166676362));
    series = hn::MulAdd(r, series, splat(d, 0.499991495));
    series = hn::MulAdd(r, series, splat(d, 0.999999702));
    series = hn::MulAdd(r, series, splat(d, 1));
    return hn::IfThenZeroElse(x < splat(d, -87), series * power);
  }
}

}  // namespace tabiya::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
