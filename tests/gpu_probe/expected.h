#pragma once

// What each call must give, one element at a time, from the definitions in kernels.h and in f64.

#include <cstdint>
#include <functional>
#include <vector>

#include "tabiya/engine/backends/cuda/gpu.h"
#include "tests/gpu_probe/inputs.h"

namespace tabiya::probe {

struct Element {
  int64_t offset;  ///< From the array's first element.
  double value;
};

/// Another output of the call, whose columns are summed and added to the expected values.
struct Summed {
  const void* field = nullptr;
  int64_t rows = 0;
  int64_t stride = 0;
  double scale = 1;
};

struct ExpectedOutput {
  const void* field;  ///< The operand, as in cuda::Operand.
  int64_t count;
  std::function<Element(int64_t)> element;  ///< It takes a number below `count`.
  double tolerance;                         ///< The relative error that rounding explains.
  Summed summed = {};
};

/// Chooses valid inputs for the call, and says what they give. The results refer to `call`.
std::vector<ExpectedOutput> expected_outputs(const cuda::Call& call, Inputs& inputs);

}  // namespace tabiya::probe
