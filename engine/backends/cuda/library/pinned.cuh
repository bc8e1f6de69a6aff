#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>

namespace tabiya::cuda {

/// Blocks of pinned host memory, which the bus reads where they lie. Pinning can stall the GPU, so
/// the blocks are reused. Any thread may call, once it has made the GPU current.
class PinnedPool {
 public:
  /// A block that is used again first waits for the copies that read it.
  std::byte* take(int64_t bytes);
  /// It makes no CUDA call, so a block may outlive a reset of the GPU.
  void give_back(std::byte* data) noexcept;
  /// Returns the event to record after a copy from `data`, or null if that lies in no block.
  cudaEvent_t event_for(const std::byte* data);

 private:
  struct Block {
    uint64_t capacity;
    cudaEvent_t read;
  };

  std::mutex mutex_;
  std::map<const std::byte*, Block> blocks_;
  std::map<uint64_t, std::deque<std::byte*>> idle_;  ///< Keyed by capacity, the oldest first.
};

}  // namespace tabiya::cuda
