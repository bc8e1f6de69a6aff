#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tabiya/engine/backends/cpu/simd/convert.cc"
#include <hwy/foreach_target.h>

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
    hn::StoreU(round_exactly(d, get(d, from + i)), hn::Rebind<uint16_t, decltype(d)>(), bits + i);
  });
}

}  // namespace
}  // namespace tabiya::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tabiya::cpu::simd {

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
