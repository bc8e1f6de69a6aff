#pragma once

// What a call's launcher works with.

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_set>

#include "tabiya/engine/backends/cuda/gpu.h"
#include "tabiya/engine/backends/cuda/grid.h"
#include "tabiya/engine/backends/cuda/library/arena.cuh"
#include "tabiya/engine/backends/cuda/library/pinned.cuh"

namespace tabiya::cuda {

/// Throws a DeviceError that names `what`, unless the call succeeded.
void check(cudaError_t status, const char* what);

inline constexpr int kTickets = 4096;

struct Launch {
  int64_t blocks;
  int threads = kThreads;
  size_t shared_bytes = 0;
  int64_t blocks_y = 1;
};

class MatmulPlans;
class Cudnn;

/// A GPU's one stream of work, with its memory. The caller makes the GPU current. Only allocate(),
/// release() and pinned() may be called by several threads at once.
class Stream {
 public:
  Stream(int device, const Gpu::Properties& gpu);

  cudaStream_t handle() const { return stream_; }
  cudaMemPool_t pool() const { return pool_; }
  const std::string& gpu_name() const { return gpu_name_; }
  int architecture() const { return architecture_; }
  int multiprocessors() const { return multiprocessors_; }
  /// How many blocks with this much shared memory a multiprocessor has room for.
  int blocks_that_fit(size_t shared_bytes) const {
    return multiprocessor_shared_bytes_ / (static_cast<int>(shared_bytes) + reserved_shared_bytes_);
  }
  /// Whether the code that the GPU runs has cp.async.
  bool has_async_copies() const { return has_async_copies_; }
  /// kTickets counters on the device that are 0 between kernels, for is_last_block().
  unsigned* tickets() const { return tickets_; }
  MatmulPlans& plans() const { return *plans_; }
  /// Null until a call first needs cuDNN.
  std::shared_ptr<Cudnn>& cudnn() { return cudnn_; }
  /// NCCL's communicator, once the ranks are joined.
  void*& ranks() { return ranks_; }
  Fallbacks& fallbacks() { return fallbacks_; }
  Algorithm& last_algorithm() { return last_algorithm_; }
  AlgorithmTable& algorithms() { return algorithms_; }
  /// The scratch memory of calls that a graph may hold.
  Arena& scratch() { return scratch_; }
  PinnedPool& pinned() { return pinned_; }
  Variants& variants() { return variants_; }
  bool& strict_f32() { return strict_f32_; }

  /// Queues the call's kernels. Returns false if it is declined.
  bool run(const Call& call);

  /// Waits only if memory is short. Throws NoRoom if that does not help.
  std::byte* allocate(int64_t bytes);
  void release(std::byte* data) noexcept;
  /// Frees what is still allocated, and then the pool, as far as the driver allows.
  void destroy_pool();
  /// Waits only if nearly all of the pinned ring holds uploads that the GPU has yet to reach.
  void upload(std::span<const std::byte> from, std::byte* to);

  /// Blocks for a loop that strides over `count` items, one to a thread.
  int64_t blocks_for(int64_t count) const {
    return std::min(ceil_div(count, kThreads), int64_t{64} * multiprocessors_);
  }

  /// Does nothing for an empty grid.
  template <class... Parameters, class... Arguments>
  void launch(void (*function)(Parameters...), const Launch& grid, const Arguments&... arguments) {
    if (grid.blocks == 0 || grid.blocks_y == 0) return;
    if (grid.shared_bytes > kPlainSharedBytes) {
      check(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                 static_cast<int>(grid.shared_bytes)),
            "asking for shared memory");
    }
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3(static_cast<unsigned>(grid.blocks), static_cast<unsigned>(grid.blocks_y));
    config.blockDim = dim3(grid.threads);
    config.dynamicSmemBytes = grid.shared_bytes;
    config.stream = stream_;
    check(cudaLaunchKernelEx(&config, function, arguments...), "launching a kernel");
  }

 private:
  /// A kernel must ask for more shared memory than this.
  static constexpr size_t kPlainSharedBytes = 48 << 10;
  static constexpr int kSegments = 8;
  static constexpr int64_t kSegmentBytes = 8 << 20;

  int architecture_;
  int multiprocessors_;
  int multiprocessor_shared_bytes_ = 0;
  int reserved_shared_bytes_ = 0;  ///< The driver adds these to each block's.
  bool has_async_copies_;
  std::string gpu_name_;
  size_t total_bytes_ = 0;
  cudaStream_t stream_ = nullptr;
  cudaMemPool_t pool_ = nullptr;
  std::mutex allocated_mutex_;
  std::unordered_set<void*> allocated_;
  unsigned* tickets_ = nullptr;
  std::shared_ptr<MatmulPlans> plans_;
  std::shared_ptr<Cudnn> cudnn_;
  void* ranks_ = nullptr;
  Fallbacks fallbacks_;
  Algorithm last_algorithm_ = {};
  AlgorithmTable algorithms_;
  Arena scratch_;
  PinnedPool pinned_;
  Variants variants_;
  bool strict_f32_ = false;

  // Uploads pass through a ring of pinned memory, unless they are large and pinned already. Large
  // ones also pass through a ring on the device.
  cudaStream_t copies_ = nullptr;
  std::byte* pinned_ring_ = nullptr;
  std::byte* device_ring_ = nullptr;
  cudaEvent_t arrived_ = nullptr;
  cudaEvent_t consumed_[kSegments] = {};
  int segment_ = 0;
  int64_t used_ = 0;
};

/// Device memory for the launches of one scope.
template <class T>
class Scratch {
 public:
  Scratch(Stream& stream, int64_t count) : stream_(stream) {
    if (count == 0) return;
    const auto reserve = [&](int64_t bytes) { return stream.allocate(bytes); };
    const int64_t bytes = count * sizeof(T);
    data_ = stream.variants().is_plain(Switch::kGraphs) ? reserve(bytes)
                                                        : stream.scratch().take(bytes, reserve);
  }
  /// A copy of `values`.
  Scratch(Stream& stream, std::span<const T> values) : Scratch(stream, std::ssize(values)) {
    stream.upload(std::as_bytes(values), data_);
  }
  ~Scratch() {
    if (data_ != nullptr && !stream_.scratch().give_back(data_)) stream_.release(data_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  /// Null if it is empty.
  T* data() const { return reinterpret_cast<T*>(data_); }

 private:
  Stream& stream_;
  std::byte* data_ = nullptr;
};

std::shared_ptr<MatmulPlans> make_matmul_plans();

// Each overload queues its call's kernels, and never waits for them.
#define TABIYA_DECLARE(Name) void execute(Stream& stream, const call::Name& args);
TABIYA_FOR_EACH_CALL(TABIYA_DECLARE)
#undef TABIYA_DECLARE

}  // namespace tabiya::cuda
