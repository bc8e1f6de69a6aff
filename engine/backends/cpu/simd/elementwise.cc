#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tabiya/engine/backends/cpu/simd/elementwise.cc"
#include <hwy/foreach_target.h>

#include <bit>

#include "tabiya/engine/backends/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tabiya::cpu::simd::HWY_NAMESPACE {
namespace {

void widen_lanes(const BFloat16* from, int64_t count, float* to) {
  for_lanes<float>(count,
                   [=](auto d, int64_t i) TABIYA_INLINE { put(get(d, from + i), d, to + i); });
}

void narrow_lanes(const float* from, int64_t count, BFloat16* to) {
  auto* const bits = reinterpret_cast<uint16_t*>(to);
  for_lanes<float>(count, [=](auto d, int64_t i) TABIYA_INLINE {
    // A signalling NaN could otherwise be rounded to an infinity.
    const auto x = get(d, from + i);
    const auto quiet = hn::IfThenElse(
        hn::IsNaN(x), hn::Or(x, hn::Set(d, std::numeric_limits<float>::quiet_NaN())), x);
    hn::StoreU(round_exactly(d, quiet), hn::Rebind<uint16_t, decltype(d)>(), bits + i);
  });
}

template <class S>
void write_rows_as(const WriteRows& args) {
  using Bits = hwy::UnsignedFromSize<sizeof(S)>;
  const Matrix<const S> from = args.from.as<const S>();
  const Matrix<S> to = args.to.as<S>();
  const auto value = std::bit_cast<Bits>(S(args.value));
  for (int64_t row = 0; row < to.rows; ++row) {
    S* const out = to.row(row);
    const S* const x = from ? from.row(row) : nullptr;
    if (args.mode == Write::kAdd) {
      for_lanes<float>(to.cols, [=](auto d, int64_t i)
                                    TABIYA_INLINE { put(get(d, x + i), d, out + i, Write::kAdd); });
      continue;
    }
    for_lanes<Bits>(to.cols, [=](auto d, int64_t i) TABIYA_INLINE {
      put(x != nullptr ? get(d, reinterpret_cast<const Bits*>(x) + i) : hn::Set(d, value), d,
          reinterpret_cast<Bits*>(out) + i);
    });
  }
}

void write_rows(const WriteRows& args) {
  args.to.dtype == DType::kBF16 ? write_rows_as<BFloat16>(args) : write_rows_as<float>(args);
}

void combine(const Combine& args) {
  with_floats(args.a, [&](const auto* a) TABIYA_INLINE {
    with_floats(args.b, [&](const auto* b) TABIYA_INLINE {
      with_floats(args.out, [&](auto* out) TABIYA_INLINE {
        for_lanes<float>(args.count, [=, multiply = args.multiply, mode = args.mode](
                                         auto d, int64_t i) TABIYA_INLINE {
          const auto x = get(d, a + i);
          const auto y = get(d, b + i);
          put(multiply ? x * y : x + y, d, out + i, mode);
        });
      });
    });
  });
}

}  // namespace
}  // namespace tabiya::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tabiya::cpu::simd {

HWY_EXPORT(combine);
void run(const Combine& args) { HWY_DYNAMIC_DISPATCH(combine)(args); }

HWY_EXPORT(write_rows);
void run(const WriteRows& args) { HWY_DYNAMIC_DISPATCH(write_rows)(args); }

HWY_EXPORT(widen_lanes);
void widen(const BFloat16* from, int64_t count, float* to) {
  HWY_DYNAMIC_DISPATCH(widen_lanes)(from, count, to);
}

HWY_EXPORT(narrow_lanes);
void narrow(const float* from, int64_t count, BFloat16* to) {
  HWY_DYNAMIC_DISPATCH(narrow_lanes)(from, count, to);
}

}  // namespace tabiya::cpu::simd
#endif
