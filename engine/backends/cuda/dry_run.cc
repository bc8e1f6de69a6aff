#include "tabiya/engine/backends/cuda/dry_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "tabiya/engine/backends/cuda/call_cost.h"
#include "tabiya/engine/backends/cuda/cuda_backend.h"
#include "tabiya/engine/backends/cuda/discovery.h"
#include "tabiya/engine/backends/cuda/grid.h"
#include "tabiya/engine/backends/cuda/stored_call.h"

namespace tabiya::cuda {
namespace {

constexpr int64_t kTotalBytes = int64_t{81'079} << 20;
/// A GPU's allocations have this alignment, and kernels are chosen by an address modulo it.
constexpr int64_t kAlignment = 256;

/// Calls with the same key run the same kernels on the same sizes.
std::string key_of(const CallCost& cost) {
  std::string key = cost.label() + cost.options;
  for (const Operand& x : cost.operands) {
    key += fmt::format(" {}@{}", x.extent, x.address % kAlignment);
  }
  return key;
}

class DryRunGpu final : public Gpu {
 public:
  /// Returns the work since the last call.
  Workload take_workload() {
    const std::lock_guard lock(mutex_);
    workload_.gpu = properties_.name;
    workload_.peak_bytes = peak_;
    workload_.calls = serialize_calls(calls_);
    calls_.clear();
    known_calls_.clear();
    return std::exchange(workload_, {});
  }

  bool run(const Call& call) override {
    const CallCost cost = cost_of(call, properties_.multiprocessors);
    if (cost.launches == 0) return true;
    const std::lock_guard lock(mutex_);
    workload_.launches += cost.launches + cost.split_sum_launches;
    workload_.split_sum_launches += cost.split_sum_launches;
    workload_.bytes += cost.bytes();
    workload_.flops += cost.activity.flops;
    StoredCall*& stored = known_calls_[key_of(cost)];
    if (stored == nullptr) stored = &calls_.emplace_back(call, 0, strict_f32_);
    ++stored->times_in_step;
    return true;
  }

  std::byte* allocate(int64_t bytes) override {
    const std::lock_guard lock(mutex_);
    if (used_ + bytes > kTotalBytes) throw NoRoom{bytes};
    // Nothing reads or writes these addresses.
    auto* const data = reinterpret_cast<std::byte*>(next_address_);  // NOLINT(*-no-int-to-ptr)
    next_address_ += (ceil_div(bytes, kAlignment) + 1) * kAlignment;
    sizes_[data] = bytes;
    used_ += bytes;
    peak_ = std::max(peak_, used_);
    ++workload_.allocations;
    return data;
  }

  void release(std::byte* data) noexcept override {
    const std::lock_guard lock(mutex_);
    used_ -= sizes_.extract(data).mapped();
  }

  DeviceMemory memory() override {
    const std::lock_guard lock(mutex_);
    return {.total = kTotalBytes, .free = kTotalBytes - used_, .peak = peak_};
  }

  void download(const std::byte* /*from*/, std::span<std::byte> to) override {
    std::ranges::fill(to, std::byte{0});
  }

  std::function<const std::byte*()> download_later(std::span<const Bytes> pieces) override {
    size_t bytes = 0;
    for (const Bytes& piece : pieces) bytes += piece.size();
    return [zeros = std::vector<std::byte>(bytes)] { return zeros.data(); };
  }

  const Properties& properties() const override { return properties_; }
  Fallbacks fallbacks() override { return {}; }
  void set_variants(const Variants& /*variants*/) override {}
  void set_strict_f32(bool strict) override { strict_f32_ = strict; }
  std::byte* allocate_pinned(int64_t bytes) override {
    return static_cast<std::byte*>(
        std::aligned_alloc(kAlignment, ceil_div(bytes, kAlignment) * kAlignment));
  }
  void release_pinned(std::byte* data) noexcept override { std::free(data); }
  void upload(Bytes /*from*/, std::byte* /*to*/) override {}
  void copy(Bytes /*from*/, std::byte* /*to*/) override {}
  Algorithm last_algorithm() override { return {}; }
  AlgorithmTable merge_algorithms(const AlgorithmTable& stored) override { return stored; }
  void wait() override {}
  void mark_time() override {}
  double read_mark() override { return 0; }
  void reset() override {}

 private:
  Properties properties_ = {.name = "H100 with 80 GB",
                            .architecture = 90,
                            .multiprocessors = 132,
                            .cache_bytes = 50 << 20,
                            .multiplies_bf16 = true,
                            .has_epilogues = true};
  std::mutex mutex_;
  Workload workload_;
  std::deque<StoredCall> calls_;
  std::unordered_map<std::string, StoredCall*> known_calls_;
  std::unordered_map<const std::byte*, int64_t> sizes_;
  uintptr_t next_address_ = kAlignment;
  bool strict_f32_ = false;
  int64_t used_ = 0;
  int64_t peak_ = 0;
};

constexpr Library kDryRunLibrary = {.open = [](int /*index*/) -> Gpu* { return new DryRunGpu; }};

}  // namespace

Device add_dry_run_gpu() { return add_library(kDryRunLibrary); }

Workload count_work(Device device, const std::function<void()>& work) {
  auto& gpu = dynamic_cast<DryRunGpu&>(backend_at(device.index).gpu());
  gpu.take_workload();
  work();
  wait_for(device);
  return gpu.take_workload();
}

}  // namespace tabiya::cuda
