#pragma once

// The PTX instructions for tensor cores and asynchronous copies. The emulator has its own, which
// follow the fragment layouts of the PTX ISA.

#include "tabiya/engine/backends/cuda/library/elements.cuh"

#ifndef __CUDACC__
#include <ptx_instructions.h>
#else

namespace tabiya::cuda::ptx {

TABIYA_DEVICE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Loads four 8×8 matrices of 16-bit elements. Lane l gives the address of row l % 8 of matrix l
/// / 8.
template <bool kTransposed>
TABIYA_DEVICE void ldmatrix(uint32_t (&to)[4], const void* row) {
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
  }
}

#define TABIYA_MMA(shape, type)                                                       \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type                \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                       \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

/// c [16, 8] += a b, where the inner size is 16 for a half type and 8 for f32, which is read as
/// TF32.
template <class T>
TABIYA_DEVICE void mma(float* c, const uint32_t (&a)[4], const uint32_t (&b)[2]) {
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<T, F16>) TABIYA_MMA("m16n8k16", "f16");
  if constexpr (std::is_same_v<T, Bf16>) TABIYA_MMA("m16n8k16", "bf16");
  if constexpr (std::is_same_v<T, float>) TABIYA_MMA("m16n8k8", "tf32");
#else
  // sm_75 has only f16, with an inner size of 8. The backend sends it no other type.
  if constexpr (!std::is_same_v<T, F16>) __trap();
#pragma unroll
  for (int k = 0; k < 2; ++k) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, "
        "%1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[2 * k]), "r"(a[2 * k + 1]), "r"(b[k]));
  }
#endif
}

#undef TABIYA_MMA

/// Rounds to the nearest TF32. Without this, mma would truncate.
TABIYA_DEVICE uint32_t to_tf32(float value) {
  uint32_t bits = __float_as_uint(value);
#if __CUDA_ARCH__ >= 800
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
#endif
  return bits;
}

/// Whether copy_async() returns before its data has come. Stream::has_async_copies() agrees.
TABIYA_DEVICE bool has_async_copies() {
#if __CUDA_ARCH__ >= 800
  return true;
#else
  return false;
#endif
}

/// Starts a copy of 16 aligned bytes from global to shared memory.
TABIYA_DEVICE void copy_async(void* to, const void* from) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)),
               "l"(__cvta_generic_to_global(from))
               : "memory");
#else
  *static_cast<uint4*>(to) = *static_cast<const uint4*>(from);
#endif
}

/// Waits for this thread's copies. Other threads see them after a barrier.
TABIYA_DEVICE void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

/// Makes a group, which may be empty, of this thread's copies since the last one.
TABIYA_DEVICE void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits for all of this thread's groups but the latest `kPending`.
template <int kPending>
TABIYA_DEVICE void wait_for_groups() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

}  // namespace tabiya::cuda::ptx

#endif
