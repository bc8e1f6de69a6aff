#include "tabiya/engine/backends/cuda/library/pinned.cuh"

#include <bit>
#include <cstdlib>
#include <new>

#include "tabiya/engine/backends/cuda/library/stream.cuh"

namespace tabiya::cuda {

std::byte* PinnedPool::take(int64_t bytes) {
  constexpr const char* kWhat = "pinning host memory";
  // Two blocks must not share a page, which has up to 64 KiB.
  constexpr uint64_t kPageBytes = 64 << 10;
  const uint64_t capacity = std::bit_ceil(std::max<uint64_t>(bytes, kPageBytes));
  std::unique_lock lock(mutex_);
  if (std::deque<std::byte*>& idle = idle_[capacity]; !idle.empty()) {
    std::byte* const data = idle.front();
    idle.pop_front();
    const cudaEvent_t read = blocks_.at(data).read;
    lock.unlock();
    if (read != nullptr) check(cudaEventSynchronize(read), "uploading");
    return data;
  }
  lock.unlock();
  // A reset would free the memory of cudaMallocHost under the tensors that hold it.
  auto* const data = static_cast<std::byte*>(std::aligned_alloc(kPageBytes, capacity));
  if (data == nullptr) throw std::bad_alloc();
  Block block = {capacity, nullptr};
  if (cudaHostRegister(data, capacity, cudaHostRegisterDefault) == cudaSuccess) {
    check(cudaEventCreateWithFlags(&block.read, cudaEventDisableTiming | cudaEventBlockingSync),
          kWhat);
  } else {
    // The host limits pinned memory. Uploads from this block go through the ring, as others do.
    static_cast<void>(cudaGetLastError());
  }
  lock.lock();
  blocks_[data] = block;
  return data;
}

void PinnedPool::give_back(std::byte* data) noexcept {
  const std::lock_guard lock(mutex_);
  idle_[blocks_.at(data).capacity].push_back(data);
}

cudaEvent_t PinnedPool::event_for(const std::byte* data) {
  const std::lock_guard lock(mutex_);
  const auto after = blocks_.upper_bound(data);
  if (after == blocks_.begin()) return nullptr;
  const auto& [start, block] = *std::prev(after);
  return data < start + block.capacity ? block.read : nullptr;
}

}  // namespace tabiya::cuda
