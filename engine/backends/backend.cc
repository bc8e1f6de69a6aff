#include "tabiya/engine/backends/backend.h"

#include "tabiya/engine/backends/cpu/cpu_backend.h"
#include "tabiya/engine/tensor/check.h"

namespace tabiya {

Backend& backend_of(Device device) {
  require(device == Device{}, "Device: the CPU has the index 0, found {}", device.index);
  static cpu::CpuBackend backend;
  return backend;
}

std::string describe(Device device) { return backend_of(device).description(); }

bool multiplies_natively(Device device, DType dtype) {
  return backend_of(device).multiplies_natively(dtype);
}

double measure_peak_flops(Device device, DType dtype) {
  return backend_of(device).measure_peak_flops(dtype);
}

}  // namespace tabiya
