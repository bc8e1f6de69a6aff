#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tabiya/engine/backends/cpu/simd/machine.cc"
#include <hwy/foreach_target.h>

#if HWY_ARCH_X86
#include <immintrin.h>
#endif

#include "tabiya/engine/backends/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tabiya::cpu::simd::HWY_NAMESPACE {
namespace {

int64_t current_target() { return HWY_TARGET; }

double multiply_add_lanes(int64_t rounds) {
  // Enough independent chains to hide the latency of two or four multiply-add units.
  constexpr int kChains = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_SCALAR ? 12 : 24;
  const hn::ScalableTag<float> d;
  volatile float opaque = 0.5F;  // Keeps the compiler from working the loop out.
  const auto factor = hn::Set(d, opaque);
  hn::Vec<decltype(d)> chains[kChains];
#pragma GCC unroll 24
  for (auto& chain : chains) chain = hn::Set(d, opaque);
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
    for (auto& chain : chains) chain = hn::MulAdd(chain, factor, factor);
  }
#pragma GCC unroll 24
  for (const auto& chain : chains) opaque = hn::GetLane(chain);
  return 2.0 * kChains * kLanes<float> * static_cast<double>(rounds);
}

}  // namespace
}  // namespace tabiya::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tabiya::cpu::simd {

bool bf16_instructions = [] {
#if HWY_ARCH_X86
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx512bf16") != 0;
#else
  return false;
#endif
}();

bool has_bf16() { return bf16_instructions; }

void cap_instruction_set(Isa most) {
  if (most != Isa::kBest) bf16_instructions = false;
  const int64_t allowed = HWY_STATIC_TARGET | (most == Isa::kAvx2 ? HWY_AVX2 : 0);
  // Unlike DisableTargets, this one lasts past a later call of SupportedTargets.
  if (most != Isa::kBest) hwy::SetSupportedTargetsForTest(hwy::SupportedTargets() & allowed);
}

HWY_EXPORT(current_target);
std::string instruction_set() {
  const int64_t target = HWY_DYNAMIC_DISPATCH(current_target)();
  if (target == HWY_AVX3) return "AVX-512";
  if (target == HWY_SCALAR || target == HWY_EMU128) return "portable";
  return hwy::TargetName(target);
}

HWY_EXPORT(multiply_add_lanes);
double multiply_add_burst(int64_t rounds) {
  return HWY_DYNAMIC_DISPATCH(multiply_add_lanes)(rounds);
}

#if HWY_ARCH_X86
__attribute__((target("avx512f,avx512bf16"))) double bf16_multiply_add_burst(int64_t rounds) {
  constexpr int kChains = 24;
  volatile float opaque = 0.5F;
  const __m512bh factor = _mm512_cvtne2ps_pbh(_mm512_set1_ps(opaque), _mm512_set1_ps(opaque));
  __m512 chains[kChains];
#pragma GCC unroll 24
  for (__m512& chain : chains) chain = _mm512_set1_ps(opaque);
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
    for (__m512& chain : chains) chain = _mm512_dpbf16_ps(chain, factor, factor);
  }
#pragma GCC unroll 24
  for (const __m512& chain : chains) opaque = _mm512_cvtss_f32(chain);
  return 2.0 * kChains * 32 * static_cast<double>(rounds);
}
#else
double bf16_multiply_add_burst(int64_t rounds) { return multiply_add_burst(rounds); }
#endif

}  // namespace tabiya::cpu::simd
#endif
