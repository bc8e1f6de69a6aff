#include "tabiya/engine/backends/cuda/profiler.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <utility>

#include "tabiya/engine/backends/cuda/call_cost.h"
#include "tabiya/engine/backends/cuda/cuda_backend.h"
#include "tabiya/engine/backends/cuda/discovery.h"

namespace tabiya::cuda {
namespace {

/// This is more calls than the driver queues, so the oldest has finished when it is read.
constexpr size_t kMaxPendingCalls = 4096;

}  // namespace

void start_profile(Device device) {
  CudaBackend& backend = backend_at(device.index);
  backend.profiler() = std::make_shared<Profiler>(backend.gpu());
}

GpuProfile finish_profile(Device device) {
  CudaBackend& backend = backend_at(device.index);
  backend.gpu();  // The pending steps belong to the profile.
  return std::exchange(backend.profiler(), nullptr)->finish();
}

Profiler::Profiler(Gpu& gpu) : gpu_(gpu) {
  gpu_.mark_time();
  origin_ = gpu_.read_mark();
}

void Profiler::time(const CallCost& cost, FunctionRef<void()> run) {
  const std::lock_guard lock(mutex_);
  gpu_.mark_time();
  const auto start = std::chrono::steady_clock::now();
  // The GPU outlives some failures, and the marks must stay in pairs.
  std::exception_ptr failure;
  try {
    run();
  } catch (...) {
    failure = std::current_exception();
  }
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  gpu_.mark_time();
  pending_.push_back({.activity = cost.activity,
                      .launches = cost.launches,
                      .bytes = cost.bytes(),
                      .host_seconds = taken.count()});
  if (failure) std::rethrow_exception(failure);
  if (pending_.size() > kMaxPendingCalls) read_oldest();
}

void Profiler::read_oldest() {
  const GpuProfile::Total call = pending_.front();
  pending_.pop_front();
  const double start = gpu_.read_mark() - origin_;
  const double seconds = gpu_.read_mark() - origin_ - start;
  if (events_.size() < Profile::kMaxEvents) {
    events_.push_back({call.activity, Profile::kGpuThread, start, seconds});
  }
  GpuProfile::Total& total = totals_[call.activity.label()];
  total.activity = {call.activity.name, call.activity.sizes,
                    total.activity.flops + call.activity.flops};
  ++total.calls;
  total.launches += call.launches;
  total.bytes += call.bytes;
  total.gpu_seconds += seconds;
  total.host_seconds += call.host_seconds;
}

GpuProfile Profiler::finish() {
  gpu_.mark_time();
  while (!pending_.empty()) read_oldest();
  GpuProfile profile{.seconds = gpu_.read_mark() - origin_, .events = std::move(events_)};
  profile.idle_seconds = profile.seconds;
  for (const auto& [label, total] : totals_) {
    profile.totals.push_back(total);
    profile.idle_seconds -= total.gpu_seconds;
  }
  std::ranges::stable_sort(profile.totals, std::greater(), &GpuProfile::Total::gpu_seconds);
  return profile;
}

}  // namespace tabiya::cuda
