#pragma once

#include <cstdint>

namespace tabiya::cpu {

/// Computes one row of kernel::ExpandBits.
void expand_bits(const uint64_t* masks, const float* values, int64_t planes, float* to);

}  // namespace tabiya::cpu
