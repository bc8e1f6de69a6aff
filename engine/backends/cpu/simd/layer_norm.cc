#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tabiya/engine/backends/cpu/simd/layer_norm.cc"
#include <hwy/foreach_target.h>

#include "tabiya/engine/backends/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tabiya::cpu::simd::HWY_NAMESPACE {
namespace {

/// Each pass covers several rows, so that one row's sum across lanes overlaps the next row's work.
constexpr int64_t kRowsAtOnce = 4;

template <class T>
void layer_norm(const LayerNorm<T>& args) {
  const int64_t n = args.x.cols;
  const T share = 1 / static_cast<T>(n);
  const T branch_scale = args.branch_scale;
  const T* scale = args.scale;
  const T* bias = args.bias;
  for (int64_t first = 0; first < args.x.rows; first += kRowsAtOnce) {
    const int64_t rows = std::min(kRowsAtOnce, args.x.rows - first);
    T means[kRowsAtOnce];
    T inverses[kRowsAtOnce];
    // y holds the residual sum until the last pass.
    for (int64_t r = 0; r < rows; ++r) {
      const T* x = args.x.row(first + r);
      const T* branch = args.branch ? args.branch.row(first + r) : nullptr;
      T* y = args.y.row(first + r);
      means[r] = share * sum_lanes<T>(n, [=](auto d, int64_t i) TABIYA_INLINE {
                   auto sum = hn::LoadU(d, x + i);
                   if (branch != nullptr) {
                     sum = hn::MulAdd(hn::LoadU(d, branch + i), hn::Set(d, branch_scale), sum);
                   }
                   hn::StoreU(sum, d, y + i);
                   return sum;
                 });
    }
    for (int64_t r = 0; r < rows; ++r) {
      const T* y = args.y.row(first + r);
      const T squares = sum_lanes<T>(n, [=, mean = means[r]](auto d, int64_t i) TABIYA_INLINE {
        const auto centred = hn::LoadU(d, y + i) - hn::Set(d, mean);
        return centred * centred;
      });
      inverses[r] = 1 / std::sqrt(squares * share + args.epsilon);
    }
    for (int64_t r = 0; r < rows; ++r) {
      T* y = args.y.row(first + r);
      T* normalized = args.normalized ? args.normalized.row(first + r) : nullptr;
      for_lanes<T>(n, [=, mean = means[r], inverse = inverses[r]](auto d, int64_t i) TABIYA_INLINE {
        const auto value = (hn::LoadU(d, y + i) - hn::Set(d, mean)) * hn::Set(d, inverse);
        if (normalized != nullptr) hn::StoreU(value, d, normalized + i);
        hn::StoreU(hn::MulAdd(value, hn::LoadU(d, scale + i), hn::LoadU(d, bias + i)), d, y + i);
      });
      if (normalized != nullptr) args.inverse_deviation[first + r] = inverses[r];
    }
  }
}
TABIYA_INSTANTIATE(LayerNorm, layer_norm)

template <class T>
void layer_norm_backward(const LayerNormBackward<T>& args) {
  const int64_t n = args.dy.cols;
  const T share = 1 / static_cast<T>(n);
  const T branch_scale = args.branch_scale;
  const T* scale = args.scale;
  T* dscale = args.dscale;
  T* dbias = args.dbias;
  const Write dx_mode = args.dx_mode;
  const Write dbranch_mode = args.dbranch_mode;
  for (int64_t row = 0; row < args.dy.rows; ++row) {
    const T* normalized = args.normalized.row(row);
    const T* dy = args.dy.row(row);
    T* dx = args.dx ? args.dx.row(row) : nullptr;
    T* dbranch = args.dbranch ? args.dbranch.row(row) : nullptr;
    const T sum = sum_lanes<T>(n, [=](auto d, int64_t i) TABIYA_INLINE {
      const auto term = hn::LoadU(d, dy + i);
      put(term, d, dbias + i, Write::kAdd);
      return term * hn::LoadU(d, scale + i);
    });
    const T projection = sum_lanes<T>(n, [=](auto d, int64_t i) TABIYA_INLINE {
      const auto term = hn::LoadU(d, dy + i) * hn::LoadU(d, normalized + i);
      put(term, d, dscale + i, Write::kAdd);
      return term * hn::LoadU(d, scale + i);
    });
    const T inverse = args.inverse_deviation[row];
    for_lanes<T>(n, [=](auto d, int64_t i) TABIYA_INLINE {
      const auto mean_part = hn::MulAdd(hn::LoadU(d, normalized + i),
                                        hn::Set(d, projection * share), hn::Set(d, sum * share));
      const auto value =
          (hn::LoadU(d, dy + i) * hn::LoadU(d, scale + i) - mean_part) * hn::Set(d, inverse);
      if (dx != nullptr) put(value, d, dx + i, dx_mode);
      if (dbranch != nullptr) put(value * hn::Set(d, branch_scale), d, dbranch + i, dbranch_mode);
    });
  }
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
