#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tabiya/engine/backends/cpu/simd/machine.cc"
#include <hwy/foreach_target.h>

#if HWY_ARCH_X86
#include <cpuid.h>
#include <immintrin.h>
#else
#include <sys/auxv.h>
#endif

#include "tabiya/engine/backends/cpu/simd/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tabiya::cpu::simd::HWY_NAMESPACE {
namespace {

int64_t current_target() { return HWY_TARGET; }

template <class S>
double multiply_add_words(int64_t rounds) {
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
    for (auto& chain : chains) {
      if constexpr (kIsInteger<S>) {
        chain = add_integer_products<S>(factor, factor, chain);
      } else {
        chain = hn::MulAdd(chain, factor, factor);
      }
    }
  }
#pragma GCC unroll 24
  for (const auto& chain : chains) opaque = hn::GetLane(chain);
  return 2.0 * kChains * kLanes<float> * kTermsPerWord<S> * static_cast<double>(rounds);
}

double multiply_add_lanes(int64_t rounds) { return multiply_add_words<float>(rounds); }

double multiply_add_int8(int64_t rounds) { return multiply_add_words<Int8Quad>(rounds); }

double multiply_add_int16(int64_t rounds) {
  return with_int16_pair([&]<class S>(S) { return multiply_add_words<S>(rounds); });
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

namespace {

/// Whether the CPU has integer dot products for the vectors of a Highway target.
bool detect_integer_dot(int64_t target) {
#if HWY_ARCH_X86
  if (target == HWY_AVX3) return __builtin_cpu_supports("avx512vnni") != 0;
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return target == HWY_AVX2 && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 &&
         (eax & bit_AVXVNNI) != 0;
#else
  return target == HWY_NEON && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
}

}  // namespace

HWY_EXPORT(current_target);
bool& has_integer_dot() {
  static bool has = detect_integer_dot(HWY_DYNAMIC_DISPATCH(current_target)());
  return has;
}

void cap_instruction_set(Isa most) {
  bf16_instructions = false;
  if (most == Isa::kAvx512) return;
  const int64_t allowed = HWY_STATIC_TARGET | (most != Isa::kPortable ? HWY_AVX2 : 0);
  // Unlike DisableTargets, this one lasts past a later call of SupportedTargets.
  hwy::SetSupportedTargetsForTest(hwy::SupportedTargets() & allowed);
  if (most != Isa::kAvxVnni) has_integer_dot() = false;
}

bool has_fast_int16() {
  const int64_t target = HWY_DYNAMIC_DISPATCH(current_target)();
  return target == HWY_AVX2 || target == HWY_AVX3;
}

bool has_avx512() { return HWY_DYNAMIC_DISPATCH(current_target)() == HWY_AVX3; }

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

HWY_EXPORT(multiply_add_int8);
double int8_multiply_add_burst(int64_t rounds) {
  return HWY_DYNAMIC_DISPATCH(multiply_add_int8)(rounds);
}

HWY_EXPORT(multiply_add_int16);
double int16_multiply_add_burst(int64_t rounds) {
  return HWY_DYNAMIC_DISPATCH(multiply_add_int16)(rounds);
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
