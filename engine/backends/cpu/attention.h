#pragma once

#include "tabiya/engine/backends/cpu/simd/simd.h"
#include "tabiya/engine/backends/kernels.h"

namespace tabiya::cpu {

/// Head `index`, counted over the whole batch.
simd::AttentionHead attention_head(const kernel::Attention& args, int64_t index);

/// Runs an f32 head that simd::attend() cannot take. `scores` is [queries, keys] of scratch.
void attend_by_matmuls(const simd::AttentionHead& head, const Matrix<float>& scores);

}  // namespace tabiya::cpu
