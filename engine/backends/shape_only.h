#pragma once

#include <cstdint>

#include "tabiya/engine/base/function_ref.h"
#include "tabiya/engine/tensor/device.h"

namespace tabiya {

class Backend;

/// A device whose tensors have shapes and no memory. Its kernels compute nothing, and whatever is
/// downloaded from it is zero.
inline constexpr Device kShapeOnlyDevice = {Device::Kind::kCpu, -1};
Backend& shape_only_backend();

struct ShapeOnlyCounts {
  int64_t flops = 0;          ///< The FLOPs of matmuls, convolutions and attention.
  int64_t peak_bytes = 0;     ///< The most that the work's tensors held at once.
  int64_t largest_bytes = 0;  ///< The size of the largest of them.
};

/// Counts what `work` asks of that device on the calling thread.
ShapeOnlyCounts count_shape_only(FunctionRef<void()> work);

}  // namespace tabiya
