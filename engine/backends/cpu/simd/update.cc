#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tabiya/engine/backends/cpu/simd/update.cc"
#include <hwy/foreach_target.h>

#include "tabiya/engine/backends/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tabiya::cpu::simd::HWY_NAMESPACE {
namespace {

void add_scaled_lanes(const float* x, float scale, int64_t count, float* y) {
  for_lanes<float>(count, [=](auto d, int64_t i) TABIYA_INLINE {
    hn::StoreU(hn::MulAdd(hn::LoadU(d, x + i), hn::Set(d, scale), hn::LoadU(d, y + i)), d, y + i);
  });
}

void blend_lanes(const float* x, float share, int64_t count, float* y) {
  // This multiplies twice, so that a `share` of 1 gives exactly x.
  for_lanes<float>(count, [=](auto d, int64_t i) TABIYA_INLINE {
    const auto kept = hn::NegMulAdd(hn::LoadU(d, y + i), hn::Set(d, share), hn::LoadU(d, y + i));
    hn::StoreU(hn::MulAdd(hn::LoadU(d, x + i), hn::Set(d, share), kept), d, y + i);
  });
}

void finish_sum_lanes(const GradientSum& given, Squares& squares) {
  const GradientSum sum = given;  // A local copy cannot alias the stores.
  // A lone buffer is often final already, and writing it back would cost a pass over memory.
  const bool changes = sum.last != nullptr || sum.scale != 1 || sum.decay != 0;
  squares.gradient += sum_lanes<float>(sum.count, [&](auto d, int64_t i) TABIYA_INLINE {
    auto g = get(d, sum.gradient + i);
    if (sum.last != nullptr) g += get(d, sum.last + i);
    g *= hn::Set(d, sum.scale);
    __builtin_prefetch(sum.weight + i);
    if (sum.decay != 0) g = hn::MulAdd(get(d, sum.weight + i), hn::Set(d, sum.decay), g);
    if (changes) put(g, d, sum.gradient + i);
    return g * g;
  });
  squares.weight += sum_lanes<float>(sum.count, [&](auto d, int64_t i) TABIYA_INLINE {
    return get(d, sum.weight + i) * get(d, sum.weight + i);
  });
}

void nadam_lanes(const Step& step, const NAdamTerms& terms) {
  for_lanes<float>(step.count, [step, terms](auto d, int64_t i) TABIYA_INLINE {
    const auto g = hn::LoadU(d, step.gradient + i) * hn::Set(d, step.clip);
    const auto w = hn::LoadU(d, step.weight + i);
    const auto m = hn::MulAdd(hn::LoadU(d, step.first_moment + i), hn::Set(d, step.beta1),
                              g * hn::Set(d, 1 - step.beta1));
    const auto v = hn::MulAdd(hn::LoadU(d, step.second_moment + i), hn::Set(d, terms.beta2),
                              g * g * hn::Set(d, 1 - terms.beta2));
    const auto ahead = hn::MulAdd(m, hn::Set(d, terms.of_first), g * hn::Set(d, terms.of_gradient));
    const auto root = hn::Sqrt(v * hn::Set(d, terms.of_second)) + hn::Set(d, terms.epsilon);
    // With an epsilon of 0, a weight that has had no gradient stays put instead of taking 0 / 0.
    const auto ratio = hn::IfThenZeroElse(root == hn::Zero(d), ahead / root);
    const auto u = hn::MulAdd(w, hn::Set(d, terms.weight_decay), ratio);
    hn::StoreU(m, d, step.first_moment + i);
    hn::StoreU(v, d, step.second_moment + i);
    hn::StoreU(hn::NegMulAdd(u, hn::Set(d, step.rate), w), d, step.weight + i);
  });
}

void sgd_lanes(const Step& step, bool nesterov) {
  for_lanes<float>(step.count, [step, nesterov](auto d, int64_t i) TABIYA_INLINE {
    auto u = hn::LoadU(d, step.gradient + i) * hn::Set(d, step.clip);
    if (step.first_moment != nullptr) {
      const auto m = hn::MulAdd(hn::LoadU(d, step.first_moment + i), hn::Set(d, step.beta1), u);
      hn::StoreU(m, d, step.first_moment + i);
      u = nesterov ? hn::MulAdd(m, hn::Set(d, step.beta1), u) : m;
    }
    hn::StoreU(hn::NegMulAdd(u, hn::Set(d, step.rate), hn::LoadU(d, step.weight + i)), d,
               step.weight + i);
  });
}

}  // namespace
}  // namespace tabiya::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tabiya::cpu::simd {

HWY_EXPORT(add_scaled_lanes);
void add_scaled(const float* x, float scale, int64_t count, float* y) {
  HWY_DYNAMIC_DISPATCH(add_scaled_lanes)(x, scale, count, y);
}

HWY_EXPORT(blend_lanes);
void blend(const float* x, float share, int64_t count, float* y) {
  HWY_DYNAMIC_DISPATCH(blend_lanes)(x, share, count, y);
}

HWY_EXPORT(finish_sum_lanes);
void finish_sum(const GradientSum& sum, Squares& squares) {
  HWY_DYNAMIC_DISPATCH(finish_sum_lanes)(sum, squares);
}

HWY_EXPORT(nadam_lanes);
void nadam_step(const Step& step, const NAdamTerms& terms) {
  HWY_DYNAMIC_DISPATCH(nadam_lanes)(step, terms);
}

HWY_EXPORT(sgd_lanes);
void sgd_step(const Step& step, bool nesterov) { HWY_DYNAMIC_DISPATCH(sgd_lanes)(step, nesterov); }

}  // namespace tabiya::cpu::simd
#endif
