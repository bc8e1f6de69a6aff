#pragma once

#include <functional>
#include <map>
#include <utility>

#include "tabiya/engine/backends/cuda/call_cost.h"
#include "tabiya/engine/backends/cuda/cuda_backend.h"

namespace tabiya::probe {

/// The first GPU, and the limits that its calls are measured against.
class Machine {
 public:
  Machine();

  static constexpr Device kDevice = {Device::Kind::kCuda, 0};
  cuda::CudaBackend& backend;

  double copy_bytes_per_second = 0;  ///< It counts what is read and what is written.
  double launch_seconds = 0;         ///< The host's time for a small kernel.
  double allocation_seconds = 0;     ///< The host's time for an allocation and its release.

  /// Measures the FLOP/s of a large matmul of normal numbers, once for each type.
  double matmul_flops(DType dtype, bool tf32 = false);
  /// Returns the time that a call would take at those rates.
  double floor_seconds(const cuda::CallCost& cost, bool strict_f32);

  /// Returns the GPU's time for what `work` queues.
  double time(const std::function<void()>& work) const;
  /// Queues a long copy. It empties the cache, and lets the host get ahead of the GPU.
  void queue_copy() const;

 private:
  Tensor from_, to_;
  std::map<std::pair<DType, bool>, double> matmul_flops_;
};

}  // namespace tabiya::probe
