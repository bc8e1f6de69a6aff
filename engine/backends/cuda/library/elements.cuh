#pragma once

// Elements on the device: their types, loads and stores, and the choice of a kernel for a dtype.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <type_traits>

#include "tabiya/engine/backends/cuda/library/qualifiers.cuh"
#include "tabiya/engine/backends/cuda/library/stream.cuh"

namespace tabiya::cuda {

using F16 = __half;
using Bf16 = __nv_bfloat16;

template <class T>
using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;

/// Converts by the rules of the general kernels.
template <class To, class From>
TABIYA_DEVICE To convert(From x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (std::is_same_v<From, F16>) {
    return convert<To>(__half2float(x));
  } else if constexpr (std::is_same_v<From, Bf16>) {
    return convert<To>(__bfloat162float(x));
  } else if constexpr (std::is_same_v<To, F16>) {
    return __float2half_rn(static_cast<float>(x));
  } else if constexpr (std::is_same_v<To, Bf16>) {
    return __float2bfloat16_rn(static_cast<float>(x));
  } else if constexpr (std::is_same_v<To, bool>) {
    return x != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    constexpr From kEnd = 0x1p63;
    if (x != x) return 0;
    return static_cast<To>(x >= kEnd    ? INT64_MAX
                           : x <= -kEnd ? INT64_MIN
                                        : static_cast<int64_t>(x));
  } else {
    return static_cast<To>(x);
  }
}

/// The widest load has this many bytes, and needs that alignment.
inline constexpr int kVectorBytes = 16;

/// N adjacent elements, which move as one or two vectors.
template <class T, int N>
struct alignas(sizeof(T) * N < kVectorBytes ? sizeof(T) * N : kVectorBytes) Pack {
  T values[N];

  TABIYA_DEVICE T& operator[](int i) { return values[i]; }
  TABIYA_DEVICE const T& operator[](int i) const { return values[i]; }
};

template <class To, class From, int N>
TABIYA_DEVICE Pack<To, N> convert_all(const Pack<From, N>& x) {
  Pack<To, N> result;
#pragma unroll
  for (int i = 0; i < N; ++i) result[i] = convert<To>(x[i]);
  return result;
}

/// Copies a pack as whole words. Left to itself, the compiler may move halves one by one.
template <class T, int N>
TABIYA_DEVICE void move_pack(const Pack<T, N>& from, Pack<T, N>& to) {
  if constexpr (sizeof(T) == 2 && sizeof from == sizeof(uint4)) {
    *reinterpret_cast<uint4*>(&to) = *reinterpret_cast<const uint4*>(&from);
  } else {
    to = from;
  }
}

template <int N, class T>
TABIYA_DEVICE Pack<T, N> load_raw(const T* from) {
  Pack<T, N> result;
  move_pack(*reinterpret_cast<const Pack<T, N>*>(from), result);
  return result;
}

template <int N, class T>
TABIYA_DEVICE void store_raw(const Pack<T, N>& values, T* to) {
  move_pack(values, *reinterpret_cast<Pack<T, N>*>(to));
}

template <int N, class T>
TABIYA_DEVICE Pack<Wide<T>, N> load(const T* from) {
  return convert_all<Wide<T>>(load_raw<N>(from));
}

/// Rounds two values to a half type in one instruction.
template <class T>
TABIYA_DEVICE uint32_t round_pair(float first, float second) {
  uint32_t word;
  if constexpr (std::is_same_v<T, F16>) {
    const __half2 pair = __floats2half2_rn(first, second);
    memcpy(&word, &pair, sizeof word);
  } else {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(first, second);
    memcpy(&word, &pair, sizeof word);
  }
  return word;
}

template <class T>
TABIYA_DEVICE uint4 round_eight(const Pack<float, 8>& x) {
  return {round_pair<T>(x[0], x[1]), round_pair<T>(x[2], x[3]), round_pair<T>(x[4], x[5]),
          round_pair<T>(x[6], x[7])};
}

/// Stores to global memory. It rounds once, after adding what is there if `add` is set.
template <class T, class W, int N>
TABIYA_DEVICE void store(Pack<W, N> values, T* to, bool add = false) {
  if (add) {
    const Pack<W, N> before = convert_all<W>(load_raw<N>(to));
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] += before[i];
  }
  // The compiler splits a plain assignment of these words into single stores.
  if constexpr (sizeof(T) == 2 && N == 8) {
    __stwb(reinterpret_cast<uint4*>(to), round_eight<T>(values));
  } else if constexpr (sizeof(T) == 2 && N == 4) {
    __stwb(reinterpret_cast<uint2*>(to),
           uint2{round_pair<T>(values[0], values[1]), round_pair<T>(values[2], values[3])});
  } else {
    store_raw(convert_all<T>(values), to);
  }
}

template <class T, class W>
TABIYA_DEVICE void store_one(W value, T* to, bool add = false) {
  *to = convert<T>(add ? value + convert<W>(*to) : value);
}

template <class T>
__host__ TABIYA_DEVICE T* elements(const Elements& array) {
  return reinterpret_cast<T*>(array.data);
}

/// Calls `visit` with a pointer to the elements of an array whose type is known only at run time.
/// Every thread takes the same branch.
template <class Visit>
TABIYA_DEVICE void with_elements(const Elements& array, const Visit& visit) {
  switch (array.dtype) {
    case DType::kF64:
      return visit(elements<double>(array));
    case DType::kF32:
      return visit(elements<float>(array));
    case DType::kF16:
      return visit(elements<F16>(array));
    case DType::kBF16:
      return visit(elements<Bf16>(array));
    case DType::kI8:
      return visit(elements<int8_t>(array));
    case DType::kU8:
      return visit(elements<uint8_t>(array));
    case DType::kI32:
      return visit(elements<int32_t>(array));
    case DType::kI64:
      return visit(elements<int64_t>(array));
    case DType::kBool:
      return visit(elements<bool>(array));
  }
}

template <class W>
TABIYA_DEVICE W load_any(const Elements& array, int64_t at) {
  W value = 0;
  with_elements(array, [&](const auto* from) { value = convert<W>(from[at]); });
  return value;
}

template <class W>
TABIYA_DEVICE void store_any(W value, const Elements& array, int64_t at) {
  with_elements(array, [&](auto* to) { store_one(value, to + at, array.add); });
}

TABIYA_DEVICE int64_t thread_index() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
TABIYA_DEVICE int64_t thread_total() { return int64_t{gridDim.x} * blockDim.x; }

struct Quotient {
  int64_t whole;
  int64_t rest;
};

/// Neither argument may be negative. A GPU divides in software, and 32 bits take far fewer steps.
TABIYA_DEVICE Quotient divide(int64_t x, int64_t by) {
  const int64_t whole =
      (x | by) >> 32 == 0 ? static_cast<uint32_t>(x) / static_cast<uint32_t>(by) : x / by;
  return {whole, x - whole * by};
}

/// All of a block's shared memory, whose size the launch gives.
extern __shared__ __align__(128) unsigned char shared_memory[];

template <class T>
TABIYA_DEVICE T* shared() {
  return reinterpret_cast<T*>(shared_memory);
}

/// Calls `visit` with a null pointer to the float type that `dtype` names.
template <class Visit>
void with_float(DType dtype, const Visit& visit) {
  if (dtype == DType::kF64) return visit(static_cast<double*>(nullptr));
  if (dtype == DType::kF32) return visit(static_cast<float*>(nullptr));
  if (dtype == DType::kF16) return visit(static_cast<F16*>(nullptr));
  visit(static_cast<Bf16*>(nullptr));
}

/// The pack size of a kernel over T when can_pack() holds. f64 is never on a hot path.
template <class T>
inline constexpr int kPackOf = std::is_same_v<T, double> ? 1 : kPack;

inline bool is_aligned(const void* data) {
  return reinterpret_cast<uintptr_t>(data) % kVectorBytes == 0;
}

/// Whether rows of `n` elements of each array are made of whole, aligned packs, and packs are on.
inline bool can_pack(Stream& stream, int64_t n, std::initializer_list<Elements> arrays) {
  return !stream.variants().is_plain(Switch::kVectors) && n % kPack == 0 &&
         std::all_of(arrays.begin(), arrays.end(),
                     [](const Elements& array) { return is_aligned(array.data); });
}

}  // namespace tabiya::cuda
