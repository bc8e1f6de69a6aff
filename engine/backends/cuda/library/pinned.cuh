#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>

namespace tabiya::cuda {

/// Blocks of pinned host memory, which the bus reads where they lie. Pinning can stall the GPU, so
/// the blocks are reused, until their size falls out of use. Any thread may call, once it has made
/// the GPU current.
class PinnedPool {
 public:
  /// A block that is used again first waits for the copies that read it.
  std::byte* take(int64_t bytes);
  /// It makes no CUDA call, so a block may outlive a reset of the GPU.
  void give_back(std::byte* data) noexcept;
  /// Returns the event to record after a copy from `data`, or null if that lies in no block.
  cudaEvent_t event_for(const std::byte* data);
  /// Unpins all blocks, before a reset of the GPU. From then on a block is freed once it is idle.
  void close();

 private:
  /// The idle blocks of a size are freed after this many requests for other sizes.
  static constexpr int64_t kMaxIdleRequests = 256;

  struct Block {
    uint64_t capacity;
    cudaEvent_t read;  ///< Null if the block is not pinned.
  };
  struct Idle {
    std::deque<std::byte*> blocks;  ///< The oldest first.
    int64_t last_request = 0;
  };

  static void unpin(std::byte* data, Block& block);
  /// The caller must hold the lock.
  void free_all(Idle& idle);

  std::mutex mutex_;
  std::map<std::byte*, Block, std::less<>> blocks_;
  std::map<uint64_t, Idle> idle_;  ///< Keyed by capacity.
  int64_t requests_ = 0;
  bool is_closed_ = false;
};

}  // namespace tabiya::cuda
