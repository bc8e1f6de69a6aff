#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tabiya/engine/backends/cpu/simd/softmax.cc"
#include <hwy/foreach_target.h>

#include "tabiya/engine/backends/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tabiya::cpu::simd::HWY_NAMESPACE {
namespace {

/// Each pass covers several rows, so that one row's sum across lanes overlaps the next row's work.
constexpr int64_t kRowsAtOnce = 8;

template <class T>
void softmax(const Softmax<T>& args) {
  const int64_t n = args.x.cols;
  const bool log = args.log;
  for (int64_t first = 0; first < args.x.rows; first += kRowsAtOnce) {
    const int64_t rows = std::min(kRowsAtOnce, args.x.rows - first);
    T maxima[kRowsAtOnce];
    T sums[kRowsAtOnce];
    for (int64_t r = 0; r < rows; ++r) {
      const T* x = args.x.row(first + r);
      const T* bias = args.bias ? args.bias.row(first + r) : nullptr;
      T* y = args.y.row(first + r);
      maxima[r] = max_lanes<T>(n, [=](auto d, int64_t i) TABIYA_INLINE {
        auto value = hn::LoadU(d, x + i);
        if (bias != nullptr) value = value + hn::LoadU(d, bias + i);
        hn::StoreU(value, d, y + i);
        return value;
      });
    }
    for (int64_t r = 0; r < rows; ++r) {
      T* y = args.y.row(first + r);
      sums[r] = sum_lanes<T>(n, [=, most = maxima[r]](auto d, int64_t i) TABIYA_INLINE {
        const auto shifted = hn::LoadU(d, y + i) - hn::Set(d, most);
        const auto e = exponential(d, shifted);
        hn::StoreU(log ? shifted : e, d, y + i);
        return e;
      });
    }
    for (int64_t r = 0; r < rows; ++r) {
      T* y = args.y.row(first + r);
      const T factor = log ? 1 : 1 / sums[r];
      const T offset = log ? -std::log(sums[r]) : 0;
      for_lanes<T>(n, [=](auto d, int64_t i) TABIYA_INLINE {
        hn::StoreU(hn::MulAdd(hn::LoadU(d, y + i), hn::Set(d, factor), hn::Set(d, offset)), d,
                   y + i);
      });
    }
  }
}
TABIYA_INSTANTIATE(Softmax, softmax)

template <class T>
void softmax_backward(const SoftmaxBackward<T>& args) {
  const int64_t n = args.y.cols;
  const bool log = args.log;
  const Write mode = args.mode;
  for (int64_t row = 0; row < args.y.rows; ++row) {
    const T* y = args.y.row(row);
    const T* dy = args.dy.row(row);
    T* dx = args.dx.row(row);
    const T total = sum_lanes<T>(n, [=](auto d, int64_t i) TABIYA_INLINE {
      return log ? hn::LoadU(d, dy + i) : hn::LoadU(d, dy + i) * hn::LoadU(d, y + i);
    });
    for_lanes<T>(n, [=](auto d, int64_t i) TABIYA_INLINE {
      const auto output = hn::LoadU(d, y + i);
      const auto cotangent = hn::LoadU(d, dy + i);
      put(log ? hn::NegMulAdd(exponential(d, output), hn::Set(d, total), cotangent)
              : output * (cotangent - hn::Set(d, total)),
          d, dx + i, mode);
    });
  }
}
TABIYA_INSTANTIATE(SoftmaxBackward, softmax_backward)

template <class T>
void cross_entropy(const CrossEntropy<T>& args) {
  const int64_t n = args.logits.cols;
  for (int64_t row = 0; row < args.logits.rows; ++row) {
    const T* logits = args.logits.row(row);
    const T* targets = args.targets.row(row);
    const T* mask = args.mask ? args.mask.row(row) : nullptr;
    T* gradient = args.gradient.row(row);
    // `value` where the entry counts, else `otherwise`.
    const auto masked = [=](auto d, int64_t i, auto value, T otherwise) TABIYA_INLINE {
      if (mask == nullptr) return value;
      return hn::IfThenElse(hn::LoadU(d, mask + i) == hn::Zero(d), hn::Set(d, otherwise), value);
    };
    const auto target = [=](auto d, int64_t i)
                            TABIYA_INLINE { return masked(d, i, hn::LoadU(d, targets + i), 0); };

    const T most = max_lanes<T>(n, [=](auto d, int64_t i) TABIYA_INLINE {
      return masked(d, i, hn::LoadU(d, logits + i), -std::numeric_limits<T>::infinity());
    });
    const T partition = sum_lanes<T>(n, [=](auto d, int64_t i) TABIYA_INLINE {
      const auto e = masked(d, i, exponential(d, hn::LoadU(d, logits + i) - hn::Set(d, most)), 0);
      hn::StoreU(e, d, gradient + i);
      return e;
    });
    const T log_partition = std::log(partition);
    args.loss[row] = sum_lanes<T>(n, [=](auto d, int64_t i) TABIYA_INLINE {
      const auto t = target(d, i);
      const auto surprise = hn::Set(d, most) - hn::LoadU(d, logits + i) + hn::Set(d, log_partition);
      return hn::IfThenZeroElse(t == hn::Zero(d), t * surprise);
    });
    const T factor = sum_lanes<T>(n, target) / partition;
    for_lanes<T>(n, [=](auto d, int64_t i) TABIYA_INLINE {
      const auto value = hn::LoadU(d, gradient + i) * hn::Set(d, factor) - target(d, i);
      hn::StoreU(masked(d, i, value, 0), d, gradient + i);
    });
  }
}
TABIYA_INSTANTIATE(CrossEntropy, cross_entropy)

}  // namespace
}  // namespace tabiya::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tabiya::cpu::simd {

TABIYA_DISPATCH(Softmax, softmax)
TABIYA_DISPATCH(SoftmaxBackward, softmax_backward)
TABIYA_DISPATCH(CrossEntropy, cross_entropy)

}  // namespace tabiya::cpu::simd
#endif
