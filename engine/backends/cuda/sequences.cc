// Sends calls to the library. A launch costs several microseconds, far more than the arithmetic of
// a loss or of a batch norm's statistics, so small general kernels wait and go out as one.

#include <algorithm>
#include <utility>

#include "tabiya/engine/backends/cuda/call_cost.h"
#include "tabiya/engine/backends/cuda/cuda_backend.h"
#include "tabiya/engine/backends/cuda/profiler.h"

namespace tabiya::cuda {
namespace {

/// One block takes about as long over this many elements as a launch does.
constexpr int64_t kMaxStepElements = 8192;

/// Whether a step can describe the kernel's arrays, one of which must be a float.
bool fits_step(const auto& args, int64_t max_elements, bool takes_f64 = false) {
  bool fits = true;
  bool has_float = false;
  arguments::for_each_field(args, [&]<class Field>(std::string_view, const Field& field) {
    if constexpr (std::is_base_of_v<Array, Field>) {
      if (!field) return;
      has_float = has_float || is_float(field.dtype);
      fits = fits && (takes_f64 || field.dtype != DType::kF64) &&
             field.rank() <= call::kMaxStepRank && field.size() <= max_elements &&
             std::all_of(field.strides(), field.strides() + field.rank(),
                         [](int64_t stride) { return stride <= INT32_MAX; });
    }
    if constexpr (std::is_same_v<Field, kernel::Reduce::Op>)
      fits = field == kernel::Reduce::Op::kSum;
  });
  return fits && has_float;
}

}  // namespace

bool CudaBackend::defer(const call::Step& step) {
  if (variants_.is_plain(Switch::kSequences) ||
      !std::visit([](const auto& args) { return fits_step(args, kMaxStepElements); }, step)) {
    return false;
  }
  const std::lock_guard lock(pending_mutex_);
  if (pending_steps_.size() == call::kMaxSteps) send_pending();
  pending_steps_.push_back(step);
  return true;
}

void CudaBackend::submit(const kernel::Copies& args) {
  std::vector<call::Copy> copies;
  for (const kernel::Copy& copy : args.copies) {
    const call::Copy part = call_of(copy);
    if (fits_step(part, INT32_MAX, /*takes_f64=*/true)) {
      copies.push_back(part);
    } else if (part.x) {
      submit(copy);
    } else if (!part.out.add) {
      submit(kernel::Fill{0, copy.out.tensor});
    }
  }
  for (size_t done = 0; done < copies.size(); done += call::kMaxSteps) {
    send(call::Copies{
        std::span(copies).subspan(done, std::min<size_t>(call::kMaxSteps, copies.size() - done))});
  }
}

void CudaBackend::send_pending() {
  // After a failure the steps are dropped, as a failed launch would be.
  const std::vector<call::Step> steps = std::exchange(pending_steps_, {});
  if (stale_) return pending_releases_.clear();
  // A sum must take the same order whether or not it is alone.
  if (steps.size() == 1 && !std::holds_alternative<call::Reduce>(steps.front())) {
    std::visit([this](const auto& args) { send_now(args); }, steps.front());
  } else if (!steps.empty()) {
    send_now(call::Sequence{steps});
  }
  for (std::byte* data : std::exchange(pending_releases_, {})) gpu_.release(data);
}

bool CudaBackend::send_now(const Call& call) {
  try {
    if (profiler_ == nullptr) return gpu_.run(call);
    bool is_taken = false;
    profiler_->time(cost_of(call, gpu_.properties().multiprocessors),
                    [&] { is_taken = gpu_.run(call); });
    return is_taken;
  } catch (const NoRoom& failure) {
    throw OutOfDeviceMemory(failure.bytes, gpu_.memory().free);
  }
}

bool CudaBackend::send(const Call& call) {
  const std::lock_guard lock(pending_mutex_);
  send_pending();
  return send_now(call);
}

Gpu& CudaBackend::gpu() {
  const std::lock_guard lock(pending_mutex_);
  send_pending();
  return gpu_;
}

Block CudaBackend::allocate(int64_t bytes) {
  while (true) {
    try {
      return {gpu_.allocate(bytes), bytes, shared_from_this()};
    } catch (const NoRoom& failure) {
      const std::lock_guard lock(pending_mutex_);
      if (pending_releases_.empty()) throw OutOfDeviceMemory(failure.bytes, gpu_.memory().free);
      send_pending();  // The next attempt has the memory that the pending steps held.
    }
  }
}

void CudaBackend::release(std::byte* data, int64_t /*capacity*/) noexcept {
  if (stale_) return;
  const std::lock_guard lock(pending_mutex_);
  if (pending_steps_.empty()) return gpu_.release(data);
  pending_releases_.push_back(data);
}

}  // namespace tabiya::cuda
