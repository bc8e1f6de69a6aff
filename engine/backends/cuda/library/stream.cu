#include "tabiya/engine/backends/cuda/library/stream.cuh"

#include <cstring>
#include <string>
#include <utility>

namespace tabiya::cuda {

namespace {

/// After one of these errors, every call on the GPU fails.
bool is_sticky(cudaError_t status) {
  for (const cudaError_t fault :
       {cudaErrorIllegalAddress, cudaErrorLaunchFailure, cudaErrorLaunchTimeout, cudaErrorAssert,
        cudaErrorHardwareStackError, cudaErrorIllegalInstruction, cudaErrorMisalignedAddress,
        cudaErrorInvalidAddressSpace, cudaErrorInvalidPc, cudaErrorECCUncorrectable,
        cudaErrorNvlinkUncorrectable}) {
    if (status == fault) return true;
  }
  // These go by number, since CUDA 12.0 lacks some names: Contained, TensorMemoryLeak,
  // MpsClientTerminated and ExternalDevice.
  const int number = status;
  return number == 226 || number == 721 || number == 810 || number == 911;
}

}  // namespace

void check(cudaError_t status, const char* what) {
  if (status == cudaSuccess) return;
  throw DeviceError(is_sticky(status) ? DeviceError::Kind::kLost : DeviceError::Kind::kLibrary,
                    "cuda",
                    std::string("the GPU failed while ") + what + ": " + cudaGetErrorString(status),
                    status == cudaErrorMemoryAllocation
                        ? "free some of its memory; nvidia-smi lists the programs that use it"
                        : "");
}

Stream::Stream(int device, const Gpu::Properties& gpu)
    : architecture_(gpu.architecture),
      multiprocessors_(gpu.multiprocessors),
      has_async_copies_(gpu.multiplies_bf16),  // Both came with sm_80.
      gpu_name_(gpu.name),
      plans_(make_matmul_plans()) {
  check(cudaDeviceGetAttribute(&multiprocessor_shared_bytes_,
                               cudaDevAttrMaxSharedMemoryPerMultiprocessor, device),
        "starting");
  check(cudaDeviceGetAttribute(&reserved_shared_bytes_, cudaDevAttrReservedSharedMemoryPerBlock,
                               device),
        "starting");
  for (cudaStream_t* stream : {&stream_, &copies_}) {
    check(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking), "making a stream");
  }

  size_t free = 0;
  check(cudaMemGetInfo(&free, &total_bytes_), "counting its memory");
  cudaMemPoolProps properties = {};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = device;
  check(cudaMemPoolCreate(&pool_, &properties), "making a memory pool");
  // By default a pool returns its unused memory to the driver at every wait.
  uint64_t keep = UINT64_MAX;
  check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &keep),
        "making a memory pool");

  check(cudaMalloc(&tickets_, kTickets * sizeof *tickets_), "reserving memory");
  check(cudaMemsetAsync(tickets_, 0, kTickets * sizeof *tickets_, stream_), "clearing memory");
  check(cudaMalloc(&device_ring_, kSegments * kSegmentBytes), "reserving memory");
  check(cudaMallocHost(&pinned_ring_, kSegments * kSegmentBytes), "pinning host memory");
  check(cudaEventCreateWithFlags(&arrived_, cudaEventDisableTiming), "making an event");
  for (cudaEvent_t& event : consumed_) {
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming | cudaEventBlockingSync),
          "making an event");
  }
}

bool Stream::run(const Call& call) {
  // Only a convolution is ever declined, and each such one counts as a fallback.
  const int64_t declined = fallbacks_.convolutions;
  std::visit([this](const auto& args) { execute(*this, args); }, call);
  return fallbacks_.convolutions == declined;
}

std::byte* Stream::allocate(int64_t bytes) {
  // An empty tensor gets an address too, since null means absent.
  const int64_t size = std::max<int64_t>(bytes, 1);
  // The pool could take all that is free, from other programs too, before it fails.
  if (size > static_cast<int64_t>(total_bytes_)) throw NoRoom{bytes};
  for (int attempt = 0; attempt < 2; ++attempt) {
    void* data = nullptr;
    const cudaError_t status = cudaMallocFromPoolAsync(&data, size, pool_, stream_);
    if (status != cudaErrorMemoryAllocation) {
      check(status, "reserving memory");
      const std::lock_guard lock(allocated_mutex_);
      allocated_.insert(data);
      return static_cast<std::byte*>(data);
    }
    cudaGetLastError();  // Clears the error.
    // The pool may hold idle pieces that are each too small, or what the attempt itself took. It
    // returns only those whose release the host has waited for.
    check(cudaStreamSynchronize(stream_), "running its kernels");
    check(cudaMemPoolTrimTo(pool_, 0), "returning memory");
  }
  throw NoRoom{bytes};
}

// This fails only after a fault, which the next call reports, or while the program ends.
void Stream::release(std::byte* data) noexcept {
  const std::lock_guard lock(allocated_mutex_);
  if (cudaFreeAsync(data, stream_) == cudaSuccess) allocated_.erase(data);
}

void Stream::destroy_pool() {
  // cudaFree does not wait for work that uses a pool's memory.
  if (pool_ == nullptr || cudaDeviceSynchronize() != cudaSuccess) return;
  for (void* data : std::exchange(allocated_, {})) cudaFree(data);
  cudaMemPoolDestroy(std::exchange(pool_, nullptr));
}

void Stream::upload(std::span<const std::byte> from, std::byte* to) {
  constexpr const char* kWhat = "uploading";
  while (!from.empty()) {
    const int64_t bytes = std::min<int64_t>(std::ssize(from), kSegmentBytes);
    if (used_ + bytes > kSegmentBytes) {
      check(cudaEventRecord(consumed_[segment_], stream_), kWhat);
      segment_ = (segment_ + 1) % kSegments;
      used_ = 0;
      // An event that was never recorded counts as reached.
      check(cudaEventSynchronize(consumed_[segment_]), kWhat);
    }
    const int64_t place = segment_ * kSegmentBytes + used_;
    used_ += ceil_div(bytes, 256) * 256;
    const cudaEvent_t read = bytes < kLargeUploadBytes ? nullptr : pinned_.event_for(from.data());
    const void* const pinned =
        read != nullptr ? from.data() : std::memcpy(pinned_ring_ + place, from.data(), bytes);
    if (bytes < kLargeUploadBytes) {
      check(cudaMemcpyAsync(to, pinned, bytes, cudaMemcpyHostToDevice, stream_), kWhat);
    } else {
      // `to` may still belong to a tensor that queued work uses, so only the main stream may write
      // it. The slow part, over the bus, does not wait for that work.
      std::byte* const landing = device_ring_ + place;
      check(cudaMemcpyAsync(landing, pinned, bytes, cudaMemcpyHostToDevice, copies_), kWhat);
      if (read != nullptr) check(cudaEventRecord(read, copies_), kWhat);
      check(cudaEventRecord(arrived_, copies_), kWhat);
      check(cudaStreamWaitEvent(stream_, arrived_, 0), kWhat);
      check(cudaMemcpyAsync(to, landing, bytes, cudaMemcpyDeviceToDevice, stream_), kWhat);
    }
    from = from.subspan(bytes);
    to += bytes;
  }
}

}  // namespace tabiya::cuda
