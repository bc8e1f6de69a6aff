#pragma once

#include <cstdint>
#include <string>

#include "tabiya/engine/tensor/dtype.h"

namespace tabiya {

/// Where a tensor's elements live and its ops run.
struct Device {
  enum class Kind : uint8_t { kCpu };

  Kind kind = Kind::kCpu;
  int index = 0;

  friend bool operator==(const Device&, const Device&) = default;
};

/// For people, as in "cpu (AVX2)".
std::string describe(Device device);

/// Whether the device has instructions that multiply matrices of `dtype`. Ops take every float type
/// regardless, but without them a half type is slower than f32.
bool multiplies_natively(Device device, DType dtype);

/// Measures the multiply-add peak, in FLOP/s, of the threads in use. Takes a fraction of a second.
double measure_peak_flops(Device device, DType dtype);

}  // namespace tabiya
