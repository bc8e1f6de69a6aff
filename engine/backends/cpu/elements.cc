#include "tabiya/engine/backends/cpu/elements.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tabiya/engine/backends/cpu/simd/simd.h"

namespace tabiya::cpu {
namespace {

/// A bool's byte, which vectorizes where a bool does not.
struct Flag {
  uint8_t byte;
  operator uint8_t() const { return byte; }
};

template <class Use>
void with_pointer(Run run, const Use& use) {
  switch (run.dtype) {
    case DType::kF64:
      return use(reinterpret_cast<double*>(run.data));
    case DType::kF32:
      return use(reinterpret_cast<float*>(run.data));
    case DType::kF16:
      return use(reinterpret_cast<Float16*>(run.data));
    case DType::kBF16:
      return use(reinterpret_cast<BFloat16*>(run.data));
    case DType::kI8:
      return use(reinterpret_cast<int8_t*>(run.data));
    case DType::kU8:
      return use(reinterpret_cast<uint8_t*>(run.data));
    case DType::kI32:
      return use(reinterpret_cast<int32_t*>(run.data));
    case DType::kI64:
      return use(reinterpret_cast<int64_t*>(run.data));
    case DType::kBool:
      return use(reinterpret_cast<Flag*>(run.data));
  }
}

template <class T>
constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

template <class To, class From>
To convert(From value) {
  if constexpr (kIsHalf<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (kIsHalf<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, Flag>) {
    return {static_cast<uint8_t>(value != 0)};
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<int64_t>;
    if (std::isnan(value)) return 0;
    if (value >= From{0x1p63}) return static_cast<To>(Limits::max());
    return static_cast<To>(value <= From{-0x1p63} ? Limits::min() : static_cast<int64_t>(value));
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace

template <class T>
void load(Run from, int64_t count, T* to) {
  with_pointer(from, [=]<class Stored>(Stored* source) {
    if (count == 0) return;
    if (from.step == 0) {
      std::fill_n(to, count, convert<T>(*source));
    } else if (from.step != 1) {
      for (int64_t i = 0; i < count; ++i) to[i] = convert<T>(source[i * from.step]);
    } else if constexpr (std::is_same_v<Stored, BFloat16> && std::is_same_v<T, float>) {
      simd::widen(source, count, to);
    } else {
      for (int64_t i = 0; i < count; ++i) to[i] = convert<T>(source[i]);
    }
  });
}

template <class T>
void store(const T* from, int64_t count, Run to, Write mode) {
  if (mode == Write::kAdd) {
    T buffer[kRunLength];
    for (int64_t first = 0; first < count; first += kRunLength) {
      const int64_t n = std::min(kRunLength, count - first);
      T* const array = as_array<T>(to + first);
      T* const sums = array != nullptr ? array : buffer;
      if (array == nullptr) load(to + first, n, buffer);
      for (int64_t i = 0; i < n; ++i) sums[i] = plus(sums[i], from[first + i]);
      if (array == nullptr) store(buffer, n, to + first);
    }
    return;
  }
  with_pointer(to, [=]<class Stored>(Stored* target) {
    if (to.step != 1) {
      for (int64_t i = 0; i < count; ++i) target[i * to.step] = convert<Stored>(from[i]);
    } else if constexpr (std::is_same_v<Stored, BFloat16> && std::is_same_v<T, float>) {
      simd::narrow(from, count, target);
    } else {
      for (int64_t i = 0; i < count; ++i) target[i] = convert<Stored>(from[i]);
    }
  });
}

template void load(Run, int64_t, float*);
template void load(Run, int64_t, double*);
template void load(Run, int64_t, int64_t*);
template void store(const float*, int64_t, Run, Write);
template void store(const double*, int64_t, Run, Write);
template void store(const int64_t*, int64_t, Run, Write);

}  // namespace tabiya::cpu
