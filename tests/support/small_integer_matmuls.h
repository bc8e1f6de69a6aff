#pragma once

#include <utility>

#include "tabiya/engine/backends/cpu/multiply.h"

namespace tabiya::testing {

/// Until the end of the scope, IntegerMatmuls also round the matmuls that are too small to gain.
class SmallIntegerMatmuls {
 public:
  SmallIntegerMatmuls() = default;
  ~SmallIntegerMatmuls() { cpu::min_integer_side() = saved_; }
  SmallIntegerMatmuls(const SmallIntegerMatmuls&) = delete;
  SmallIntegerMatmuls& operator=(const SmallIntegerMatmuls&) = delete;

 private:
  int64_t saved_ = std::exchange(cpu::min_integer_side(), 1);
};

}  // namespace tabiya::testing
