#pragma once

// One matmul of any float types, on the calling thread.

#include "tabiya/engine/backends/cpu/simd/simd.h"

namespace tabiya::cpu {

/// The implementation of bf16 matmuls. The default is the fastest that the CPU allows.
enum class Bf16Matmuls : uint8_t {
  kWidened,   ///< Converts to f32, and uses the f32 tiles.
  kOwnTiles,  ///< Needs simd::has_bf16().
  kOneDnn,    ///< Needs simd::has_bf16().
};
Bf16Matmuls& bf16_matmuls();

/// Whether multiply() accepts an f32 `b` with a half `a` in this matmul, and rounds it on the way.
bool rounds_weights(const simd::Gemm& gemm);

/// An f32 matmul with a smaller m, k or n does not repay quantizing its operands. Tests lower it.
int64_t& min_integer_side();

/// Runs a simd::Gemm of any float type.
void multiply(const simd::Gemm& gemm);

/// Whether a matmul that is split into parts gives bit-identical results, provided that their
/// columns start at multiples of kWidestPanel.
bool parts_equal_the_whole(const simd::Gemm& gemm);
inline constexpr int64_t kWidestPanel = 64;

/// The matmul that computes only this region of the result.
simd::Gemm part_of(const simd::Gemm& gemm, const Region& region);

}  // namespace tabiya::cpu
