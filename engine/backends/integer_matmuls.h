#pragma once

#include "tabiya/engine/tensor/device.h"
#include "tabiya/engine/tensor/dtype.h"

namespace tabiya {

/// Whether the device's 16-bit integer matmuls are its fastest way to multiply with about bf16's
/// precision. That is so on an x86 CPU that has AVX2 but no bf16 instructions.
bool prefers_integer_matmuls(Device device);

/// The best type for the activations between integer matmuls. With AVX-512,
/// converting bf16 costs less than the memory traffic that it saves. With AVX2 it does not.
DType dtype_between_integer_matmuls();

/// While one that is enabled lives, this thread's f32 and bf16 matmuls on the CPU round their
/// operands to integers of 12 bits or more, except for small ones in f32. Each row of the left
/// operand and each column of the right one is scaled first, in blocks of up to 512 terms. A NaN or
/// an infinity makes its row or column of the result not finite.
class IntegerMatmuls {
 public:
  explicit IntegerMatmuls(bool is_enabled = true);
  ~IntegerMatmuls();
  IntegerMatmuls(const IntegerMatmuls&) = delete;
  IntegerMatmuls& operator=(const IntegerMatmuls&) = delete;

  static bool are_enabled();

 private:
  bool was_enabled_;
};

}  // namespace tabiya
