#include "tabiya/engine/backends/backend.h"

#include <stdexcept>
#include <utility>

#include "tabiya/engine/backends/cpu/cpu_backend.h"
#include "tabiya/engine/backends/cpu_override.h"
#include "tabiya/engine/backends/cuda/discovery.h"
#include "tabiya/engine/backends/shape_only.h"
#include "tabiya/engine/tensor/check.h"

namespace tabiya {
namespace {

thread_local Backend* cpu_override = nullptr;

}  // namespace

void Backend::refuse(const char* kernel) {
  throw std::logic_error(
      fmt::format("a backend that does not fuse was given the kernel '{}'", kernel));
}

Backend& backend_of(Device device) {
  if (device.kind == Device::Kind::kCuda) return cuda::backend_at(device.index);
  if (device == kShapeOnlyDevice) return shape_only_backend();
  require(device == Device{}, "Device: the CPU has the index 0, found {}", device.index);
  static cpu::CpuBackend backend;
  return cpu_override != nullptr ? *cpu_override : backend;
}

CpuOverride::CpuOverride(Backend& backend) : previous_(std::exchange(cpu_override, &backend)) {}
CpuOverride::~CpuOverride() { cpu_override = previous_; }

std::string describe(Device device) { return backend_of(device).description(); }

bool multiplies_natively(Device device, DType dtype) {
  return backend_of(device).multiplies_natively(dtype);
}

double measure_peak_flops(Device device, DType dtype) {
  return backend_of(device).measure_peak_flops(dtype);
}

void set_strict_f32(Device device, bool strict) { backend_of(device).set_strict_f32(strict); }

void reopen(Device device) {
  if (device.kind == Device::Kind::kCuda) cuda::reopen_at(device.index);
}

void wait_for(Device device) { backend_of(device).wait(); }

std::optional<DeviceMemory> memory_of(Device device) { return backend_of(device).memory(); }

Fallbacks fallbacks_of(Device device) {
  if (device.kind != Device::Kind::kCuda) return {};
  return cuda::backend_at(device.index).gpu().fallbacks();
}

OutOfDeviceMemory::OutOfDeviceMemory(int64_t needed, int64_t free)
    : Error(fmt::format("the GPU is out of memory: a tensor needs {} bytes, and {} are free",
                        needed, free)),
      needed_bytes(needed),
      free_bytes(free) {}

}  // namespace tabiya
