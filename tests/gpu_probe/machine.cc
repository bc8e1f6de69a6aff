#include "tests/gpu_probe/machine.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "tabiya/engine/backends/cuda/discovery.h"
#include "tests/gpu_probe/inputs.h"

namespace tabiya::probe {
namespace {

constexpr int64_t kCachesInACopy = 16;
constexpr int kRounds = 4;
/// This is few enough for the driver to queue them all without waiting.
constexpr int kHostRepeats = 200;

/// Returns the host's best time for `work`, over several rounds.
double host_seconds(Backend& backend, const std::function<void()>& work) {
  double best = HUGE_VAL;
  for (int round = 0; round < kRounds; ++round) {
    backend.wait();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kHostRepeats; ++i) work();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    best = std::min(best, taken.count() / kHostRepeats);
  }
  return best;
}

}  // namespace

Machine::Machine() : backend(cuda::backend_at(kDevice.index)) {
  const int64_t bytes = kCachesInACopy * backend.gpu().properties().cache_bytes;
  from_ = Tensor::empty({bytes / size_of(DType::kF32)}, DType::kF32, kDevice);
  to_ = Tensor::empty(from_.shape(), DType::kF32, kDevice);
  Inputs().normal(&from_, DType::kF32).fill(from_);
  for (int round = 0; round < kRounds; ++round) {
    queue_copy();
    copy_bytes_per_second =
        std::max(copy_bytes_per_second, 2 * bytes / time([&] { queue_copy(); }));
  }
  const Tensor scalar = Tensor::empty({}, DType::kF32, kDevice);
  launch_seconds =
      host_seconds(backend, [&] { backend.send(cuda::call_of(kernel::Fill{1, scalar})); });
  allocation_seconds = host_seconds(backend, [] { Tensor::empty({4096}, DType::kF32, kDevice); });
}

double Machine::matmul_flops(DType dtype, bool tf32) {
  double& flops = matmul_flops_[{dtype, tf32}];
  backend.set_strict_f32(!tf32);
  if (flops == 0) flops = backend.measure_peak_flops(dtype);
  return flops;
}

double Machine::floor_seconds(const cuda::CallCost& cost, bool strict_f32) {
  const double moving = static_cast<double>(cost.bytes()) / copy_bytes_per_second;
  if (cost.activity.flops == 0) return moving;
  // The first operand of a call that multiplies has the type of its factors.
  const DType dtype = cost.operands.front().dtype;
  const double flops = matmul_flops(dtype, !strict_f32 && dtype == DType::kF32);
  return std::max(moving, static_cast<double>(cost.activity.flops) / flops);
}

double Machine::time(const std::function<void()>& work) const {
  backend.gpu().mark_time();
  work();
  backend.gpu().mark_time();
  const double start = backend.gpu().read_mark();
  return backend.gpu().read_mark() - start;
}

void Machine::queue_copy() const {
  const auto bytes = static_cast<size_t>(from_.size() * size_of(from_.dtype()));
  backend.gpu().copy({from_.data(), bytes}, to_.data());
}

}  // namespace tabiya::probe
