#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tabiya/engine/backends/cpu/simd/layer_norm.cc"
#include <hwy/foreach_target.h>

#include <algorithm>

#include "tabiya/engine/backends/cpu/simd/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tabiya::cpu::simd::HWY_NAMESPACE {
namespace {

template <class S>
void layer_norm(const LayerNorm<S>& args) {
  using T = Wide<S>;
  const T share = 1 / static_cast<T>(args.x.cols);
  const T branch_scale = args.branch_scale;
  const T* scale = args.scale;
  const T* bias = args.bias;
  for_row_groups<T>(args.x.rows, args.x.cols, [&](const auto rows) TABIYA_INLINE {
    const auto x = rows.of(args.x);
    const auto branch = rows.of(args.branch);
    // Adding again in each pass is as cheap as keeping the sum, which would need wide scratch.
    const auto input = [&](auto d, int r, int64_t i) TABIYA_INLINE {
      if (branch[0] == nullptr) return get(d, x[r] + i);
      return hn::MulAdd(get(d, branch[r] + i), hn::Set(d, branch_scale), get(d, x[r] + i));
    };
    auto means = rows.sums(input);
    rows.each_row([&](int r) TABIYA_INLINE { means[r] *= share; });
    auto inverses = rows.sums([&](auto d, int r, int64_t i) TABIYA_INLINE {
      const auto centred = input(d, r, i) - hn::Set(d, means[r]);
      return centred * centred;
    });
    rows.each_row([&](int r) TABIYA_INLINE {
      inverses[r] = 1 / std::sqrt(inverses[r] * share + args.epsilon);
    });

    const auto y = rows.of(args.y);
    const auto normalized = rows.of(args.normalized);
    rows.each_vector([&](auto d, int64_t i) TABIYA_INLINE {
      const auto factor = get(d, scale + i);
      const auto offset = get(d, bias + i);
      rows.each_row([&](int r) TABIYA_INLINE {
        const auto value = (input(d, r, i) - hn::Set(d, means[r])) * hn::Set(d, inverses[r]);
        if (normalized[0] != nullptr) put(value, d, normalized[r] + i);
        put(hn::MulAdd(value, factor, offset), d, y[r] + i);
      });
    });
    if (args.normalized) std::ranges::copy(inverses, args.inverse_deviation + rows.first);
  });
}
TABIYA_INSTANTIATE(LayerNorm, layer_norm)

template <class S>
void layer_norm_backward(const LayerNormBackward<S>& given) {
  using T = Wide<S>;
  const LayerNormBackward<S> args = given;  // No store can change a copy.
  const T share = 1 / static_cast<T>(args.dy.cols);
  for_row_groups<T>(args.dy.rows, args.dy.cols, [&](const auto rows) TABIYA_INLINE {
    const auto normalized = rows.of(args.normalized);
    const auto dy = rows.of(args.dy);
    const auto scaled = [&](auto d, int r, int64_t i)
                            TABIYA_INLINE { return get(d, dy[r] + i) * get(d, args.scale + i); };
    auto means = rows.sums(scaled);
    auto projections = rows.sums([&](auto d, int r, int64_t i) TABIYA_INLINE {
      return scaled(d, r, i) * get(d, normalized[r] + i);
    });
    rows.each_row([&](int r) TABIYA_INLINE {
      means[r] *= share;
      projections[r] *= share;
    });

    const auto dx = rows.of(args.dx);
    const auto dbranch = rows.of(args.dbranch);
    const T* inverses = args.inverse_deviation + rows.first;
    rows.each_vector([&](auto d, int64_t i) TABIYA_INLINE {
      const auto factor = get(d, args.scale + i);
      auto dscale = get(d, args.dscale + i);
      auto dbias = get(d, args.dbias + i);
      rows.each_row([&](int r) TABIYA_INLINE {
        const auto cotangent = get(d, dy[r] + i);
        const auto unit = get(d, normalized[r] + i);
        dscale = hn::MulAdd(cotangent, unit, dscale);
        dbias = dbias + cotangent;
        const auto mean_part = hn::MulAdd(unit, hn::Set(d, projections[r]), hn::Set(d, means[r]));
        const auto value = hn::MulSub(cotangent, factor, mean_part) * hn::Set(d, inverses[r]);
        if (dx[0] != nullptr) put(value, d, dx[r] + i, args.dx_mode);
        if (dbranch[0] != nullptr)
          put(value * hn::Set(d, args.branch_scale), d, dbranch[r] + i, args.dbranch_mode);
      });
      put(dscale, d, args.dscale + i);
      put(dbias, d, args.dbias + i);
    });
  });
}
TABIYA_INSTANTIATE(LayerNormBackward, layer_norm_backward)

}  // namespace
}  // namespace tabiya::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tabiya::cpu::simd {

TABIYA_DISPATCH(LayerNorm, layer_norm)
TABIYA_DISPATCH(LayerNormBackward, layer_norm_backward)

}  // namespace tabiya::cpu::simd
#endif
