#include "tabiya/engine/backends/cuda/library/pinned.cuh"

#include <bit>
#include <cstdlib>
#include <new>
#include <utility>

#include "tabiya/engine/backends/cuda/library/stream.cuh"

namespace tabiya::cuda {

std::byte* PinnedPool::take(int64_t bytes) {
  constexpr const char* kWhat = "pinning host memory";
  // Two blocks must not share a page, which has up to 64 KiB.
  constexpr uint64_t kPageBytes = 64 << 10;
  const uint64_t capacity = std::bit_ceil(std::max<uint64_t>(bytes, kPageBytes));
  std::unique_lock lock(mutex_);
  idle_[capacity].last_request = ++requests_;
  for (auto& [size, idle] : idle_) {
    if (requests_ - idle.last_request >= kMaxIdleRequests) free_all(idle);
  }
  if (std::deque<std::byte*>& idle = idle_[capacity].blocks; !idle.empty()) {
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
  Idle& idle = idle_[blocks_.at(data).capacity];
  idle.blocks.push_back(data);
  if (is_closed_) free_all(idle);
}

cudaEvent_t PinnedPool::event_for(const std::byte* data) {
  const std::lock_guard lock(mutex_);
  const auto after = blocks_.upper_bound(data);
  if (after == blocks_.begin()) return nullptr;
  const auto& [start, block] = *std::prev(after);
  return data < start + block.capacity ? block.read : nullptr;
}

void PinnedPool::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  for (auto& [data, block] : blocks_) unpin(data, block);
  for (auto& [size, idle] : idle_) free_all(idle);
}

void PinnedPool::unpin(std::byte* data, Block& block) {
  const cudaEvent_t read = std::exchange(block.read, nullptr);
  if (read == nullptr) return;
  // These fail only after a fault, which ends all copies, and which the next call reports.
  if (cudaEventSynchronize(read) == cudaSuccess) cudaEventDestroy(read);
  cudaHostUnregister(data);
}

void PinnedPool::free_all(Idle& idle) {
  for (; !idle.blocks.empty(); idle.blocks.pop_front()) {
    std::byte* const data = idle.blocks.front();
    unpin(data, blocks_.extract(data).mapped());
    std::free(data);
  }
}

}  // namespace tabiya::cuda
