#include "tabiya/engine/backends/integer_matmuls.h"

#include <utility>

#include "tabiya/engine/backends/cpu/simd/simd.h"

namespace tabiya {
namespace {

thread_local bool enabled = false;

}  // namespace

bool prefers_integer_matmuls(Device device) {
  return device.kind == Device::Kind::kCpu && !multiplies_natively(device, DType::kBF16) &&
         cpu::simd::has_fast_int16();
}

DType dtype_between_integer_matmuls() {
  return cpu::simd::has_avx512() ? DType::kBF16 : DType::kF32;
}

IntegerMatmuls::IntegerMatmuls(bool is_enabled)
    : was_enabled_(std::exchange(enabled, is_enabled)) {}
IntegerMatmuls::~IntegerMatmuls() { enabled = was_enabled_; }

bool IntegerMatmuls::are_enabled() { return enabled; }

}  // namespace tabiya
