#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tabiya/engine/backends/cpu/simd/convert.cc"
#include <hwy/foreach_target.h>

#include "tabiya/engine/backends/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tabiya::cpu::simd::HWY_NAMESPACE {
namespace {

void widen_lanes(const BFloat16* from, int64_t count, float* to) {
  const auto* halves = reinterpret_cast<const uint16_t*>(from);
  for_lanes<float>(count, [=](auto d, int64_t i) TABIYA_INLINE {
    const hn::Rebind<uint16_t, decltype(d)> narrow_bits;
    const hn::RebindToUnsigned<decltype(d)> bits;
    const auto wide = hn::PromoteTo(bits, hn::LoadU(narrow_bits, halves + i));
    hn::StoreU(hn::BitCast(d, hn::ShiftLeft<16>(wide)), d, to + i);
  });
}

// Highway's own conversion truncates, so this rounds on the bits, as BFloat16's constructor does.
void narrow_lanes(const float* from, int64_t count, BFloat16* to) {
  auto* halves = reinterpret_cast<uint16_t*>(to);
  for_lanes<float>(count, [=](auto d, int64_t i) TABIYA_INLINE {
    const hn::Rebind<uint16_t, decltype(d)> narrow_bits;
    const hn::RebindToUnsigned<decltype(d)> bits;
    const hn::RebindToSigned<decltype(d)> signed_bits;
    const auto value = hn::LoadU(d, from + i);
    const auto wide = hn::BitCast(bits, value);
    const auto odd = hn::And(hn::ShiftRight<16>(wide), hn::Set(bits, 1));
    const auto rounded =
        hn::IfThenElse(hn::RebindMask(bits, hn::IsNaN(value)),
                       hn::Or(wide, hn::Set(bits, 0x400000)), wide + odd + hn::Set(bits, 0x7fff));
    const auto upper = hn::BitCast(signed_bits, hn::ShiftRight<16>(rounded));
    hn::StoreU(hn::DemoteTo(narrow_bits, upper), narrow_bits, halves + i);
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
