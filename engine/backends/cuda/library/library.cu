// The library's one export: finding GPUs, and opening one.

#include <atomic>
#include <bit>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "tabiya/engine/backends/cuda/library/graphs.cuh"
#include "tabiya/engine/backends/cuda/library/mish_matmul.cuh"
#include "tabiya/engine/backends/cuda/library/shared_library.cuh"
#include "tabiya/engine/backends/cuda/library/stream.cuh"

namespace tabiya::cuda {
namespace {

constexpr int kOldestArchitecture = 75;

/// Shows which of the build's architectures the driver picks for a GPU.
__global__ void probe() {}

std::string version_name(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

Gpus no_gpus(cudaError_t status) {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0 || status == cudaErrorStubLibrary) {
    return {.cause = "the NVIDIA driver's library, libcuda.so.1, was not found",
            .fix = "install the driver; start a container with --gpus all"};
  }
  if (status == cudaErrorInsufficientDriver) {
    return {.cause = "the NVIDIA driver is for CUDA " + version_name(driver) +
                     ", and this build for CUDA " + version_name(CUDART_VERSION),
            .fix = "update the driver, or build with a toolkit that it supports"};
  }
  if (status == cudaErrorNoDevice || status == cudaSuccess) {
    return {.cause = "the NVIDIA driver shows no GPU",
            .fix = "check CUDA_VISIBLE_DEVICES, and that nvidia-smi lists the GPU"};
  }
  return {.cause = std::string("the NVIDIA driver failed: ") + cudaGetErrorString(status),
          .fix = "check that nvidia-smi works; a driver that was just updated needs a reboot"};
}

int attribute(cudaDeviceAttr which, int device) {
  int value = 0;
  cudaDeviceGetAttribute(&value, which, device);
  return value;
}

/// Why the GPU cannot be used, if it cannot. It takes no memory on the GPU.
Gpus objection_to(int device) {
  const int architecture = 10 * attribute(cudaDevAttrComputeCapabilityMajor, device) +
                           attribute(cudaDevAttrComputeCapabilityMinor, device);
  const std::string name = "GPU " + std::to_string(device);
  const char* const fix = "choose another GPU with CUDA_VISIBLE_DEVICES, or use --device cpu";
  if (architecture < kOldestArchitecture) {
    return {.cause = name + " is sm_" + std::to_string(architecture) +
                     ", and the CUDA backend needs sm_75 (Turing) or later",
            .fix = fix};
  }
  if (attribute(cudaDevAttrMemoryPoolsSupported, device) == 0) {
    return {.cause = name + " has no stream-ordered memory pools, like some virtual GPUs",
            .fix = fix};
  }
  return {};
}

Gpus find() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess || count == 0) return no_gpus(status);
  // An old card beside a usable one is refused when it is opened.
  for (int device = 0; device < count; ++device) {
    if (objection_to(device).cause.empty()) return {.count = count};
  }
  return objection_to(0);
}

Gpu::Properties properties_of(int device) {
  if (const Gpus objection = objection_to(device); !objection.cause.empty()) {
    throw Error(objection.cause, objection.fix);
  }
  check(cudaSetDevice(device), "starting");
  cudaDeviceProp gpu = {};
  check(cudaGetDeviceProperties(&gpu, device), "starting");
  const int architecture = 10 * gpu.major + gpu.minor;

  cudaFuncAttributes code = {};
  const cudaError_t status = cudaFuncGetAttributes(&code, probe);
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction ||
      status == cudaErrorUnsupportedPtxVersion) {
    const std::string number = std::to_string(architecture);
    throw Error(std::string("this build has no code for the ") + gpu.name + " (sm_" + number + ")",
                "run make build CMAKE_ARGS=-DCMAKE_CUDA_ARCHITECTURES=" + number);
  }
  check(status, "loading its code");
  return {.name = gpu.name,
          .architecture = architecture,
          .multiprocessors = gpu.multiProcessorCount,
          .cache_bytes = gpu.l2CacheSize,
          .multiplies_bf16 = code.ptxVersion >= 80,
          .has_epilogues = architecture == 90 && has_mish_matmuls()};
}

class OpenGpu final : public Gpu {
 public:
  explicit OpenGpu(int device)
      : device_(device), properties_(properties_of(device)), stream_(device, properties_) {}

  const Properties& properties() const override { return properties_; }

  DeviceMemory memory() override {
    const auto lock = flushed();
    size_t free = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "counting its memory");
    const int64_t idle = pool_bytes(cudaMemPoolAttrReservedMemCurrent) -
                         pool_bytes(cudaMemPoolAttrUsedMemCurrent) + graphs_.idle_bytes();
    return {.total = static_cast<int64_t>(total),
            .free = static_cast<int64_t>(free) + idle,
            .peak = pool_bytes(cudaMemPoolAttrUsedMemHigh)};
  }

  Fallbacks fallbacks() override {
    const std::lock_guard lock(mutex_);
    return stream_.fallbacks();
  }

  Algorithm last_algorithm() override {
    const std::lock_guard lock(mutex_);
    return stream_.last_algorithm();
  }

  AlgorithmTable merge_algorithms(const AlgorithmTable& stored) override {
    const auto held = flushed();
    const std::lock_guard lock(mutex_);
    stream_.algorithms().insert(stored.begin(), stored.end());
    return stream_.algorithms();
  }

  void set_variants(const Variants& variants) override {
    make_current();
    const std::lock_guard lock(mutex_);
    graphs_.trim();
    holds_calls_ = !variants.is_plain(Switch::kGraphs);
    has_arena_ = has_arena_ || holds_calls_;
    stream_.variants() = variants;
  }

  void set_strict_f32(bool strict) override {
    const std::lock_guard lock(mutex_);
    if (holds_calls_ && strict != stream_.strict_f32()) {
      make_current();
      graphs_.clear();
    }
    stream_.strict_f32() = strict;
  }

  std::byte* allocate(int64_t bytes) override {
    make_current();
    if (!holds_calls_) return stream_.allocate(bytes);
    const std::lock_guard lock(mutex_);
    return graphs_.allocate(bytes);
  }

  void release(std::byte* data) noexcept override {
    if (cudaSetDevice(device_) != cudaSuccess) return;
    if (!has_arena_) return stream_.release(data);
    const std::lock_guard lock(mutex_);
    graphs_.release(data);
  }

  std::byte* allocate_pinned(int64_t bytes) override {
    make_current();
    return stream_.pinned().take(bytes);
  }

  void release_pinned(std::byte* data) noexcept override { stream_.pinned().give_back(data); }

  void upload(Bytes from, std::byte* to) override {
    const auto held = flushed();
    const std::lock_guard lock(mutex_);
    stream_.upload(from, to);
  }

  void download(const std::byte* from, std::span<std::byte> to) override {
    if (to.empty()) return;
    const auto lock = flushed();
    check(cudaMemcpyAsync(to.data(), from, to.size(), cudaMemcpyDeviceToHost, stream_.handle()),
          "downloading");
    wait();
  }

  std::function<const std::byte*()> download_later(std::span<const Bytes> pieces) override {
    const auto lock = flushed();
    int64_t bytes = 0;
    for (const Bytes& piece : pieces) bytes += std::ssize(piece);
    const std::shared_ptr<Mailbox> box = mailbox_for(bytes);
    std::byte* to = box->pinned;
    for (const Bytes& piece : pieces) {
      if (piece.empty()) continue;
      check(
          cudaMemcpyAsync(to, piece.data(), piece.size(), cudaMemcpyDeviceToHost, stream_.handle()),
          "downloading");
      to += piece.size();
    }
    check(cudaEventRecord(box->filled, stream_.handle()), "downloading");
    return [this, box]() -> const std::byte* {
      make_current();
      check(cudaEventSynchronize(box->filled), "running its kernels");
      return box->pinned;
    };
  }

  void copy(Bytes from, std::byte* to) override {
    const auto lock = flushed();
    check(cudaMemcpyAsync(to, from.data(), from.size(), cudaMemcpyDeviceToDevice, stream_.handle()),
          "copying");
  }

  void wait() override {
    const auto lock = flushed();
    check(cudaStreamSynchronize(stream_.handle()), "running its kernels");
  }

  bool run(const Call& work) override {
    make_current();
    const std::lock_guard lock(mutex_);
    return holds_calls_ ? graphs_.run(work) : stream_.run(work);
  }

  void mark_time() override {
    const auto held = flushed();
    const std::lock_guard lock(marks_mutex_);
    if (idle_marks_.empty()) {
      cudaEvent_t event = nullptr;
      check(cudaEventCreateWithFlags(&event, cudaEventDefault), "making an event");
      idle_marks_.push_back(event);
    }
    check(cudaEventRecord(idle_marks_.back(), stream_.handle()), "marking the time");
    unread_marks_.push_back(idle_marks_.back());
    idle_marks_.pop_back();
  }

  double read_mark() override {
    make_current();
    const std::lock_guard lock(marks_mutex_);
    const cudaEvent_t mark = unread_marks_.front();
    check(cudaEventSynchronize(mark), "running its kernels");
    unread_marks_.pop_front();
    // CUDA gives a float, which is precise enough only between consecutive marks.
    if (last_mark_ != nullptr) {
      float milliseconds = 0;
      check(cudaEventElapsedTime(&milliseconds, last_mark_, mark), "reading the time");
      last_mark_seconds_ += milliseconds / 1e3;
      idle_marks_.push_back(last_mark_);
    }
    last_mark_ = mark;
    return last_mark_seconds_;
  }

  void reset() override {
    // After a fault this call may report the fault, but still selects the device.
    cudaSetDevice(device_);
    stream_.pinned().close();
    // A reset leaves a pool's memory alone. After a fault, that can be freed only after the reset.
    stream_.destroy_pool();
    check(cudaDeviceReset(), "being reset");
    stream_.destroy_pool();
    cudaGetLastError();
  }

 private:
  struct Mailbox {
    std::byte* pinned = nullptr;
    cudaEvent_t filled = nullptr;
  };

  /// The current device belongs to the calling thread.
  void make_current() const { check(cudaSetDevice(device_), "starting"); }

  /// Makes the GPU current, and queues any calls that are held back. No other thread begins a
  /// capture while the result lives.
  std::unique_lock<std::recursive_mutex> flushed() {
    make_current();
    if (!holds_calls_) return {};
    std::unique_lock lock(mutex_);
    graphs_.flush();
    return lock;
  }

  int64_t pool_bytes(cudaMemPoolAttr which) const {
    uint64_t bytes = 0;
    check(cudaMemPoolGetAttribute(stream_.pool(), which, &bytes), "counting its memory");
    return static_cast<int64_t>(bytes);
  }

  /// Pinning memory can stall the GPU, so mailboxes are reused. One that was dropped unread may
  /// still have a copy queued, but the next copy is queued behind it.
  std::shared_ptr<Mailbox> mailbox_for(int64_t bytes) {
    const uint64_t capacity = std::bit_ceil(std::max<uint64_t>(bytes, 4096));
    const std::lock_guard lock(mailbox_mutex_);
    std::vector<Mailbox*>& idle = idle_mailboxes_[capacity];
    if (idle.empty()) {
      Mailbox box;
      check(cudaMallocHost(&box.pinned, capacity), "pinning host memory");
      // A waiting thread sleeps, and leaves its core to the loader.
      check(cudaEventCreateWithFlags(&box.filled, cudaEventDisableTiming | cudaEventBlockingSync),
            "making an event");
      idle.push_back(new Mailbox(box));
    }
    Mailbox* const box = idle.back();
    idle.pop_back();
    return {box, [this, &idle](Mailbox* done) {
              const std::lock_guard returning(mailbox_mutex_);
              idle.push_back(done);
            }};
  }

  int device_;
  Properties properties_;
  Stream stream_;
  Graphs graphs_{stream_};
  std::atomic<bool> holds_calls_ = false;
  std::atomic<bool> has_arena_ = false;  ///< Some tensors may have memory of `graphs_`.
  /// Keeps the launches of one call together, since they share a workspace.
  std::recursive_mutex mutex_;
  std::map<uint64_t, std::vector<Mailbox*>> idle_mailboxes_;
  std::mutex mailbox_mutex_;
  std::deque<cudaEvent_t> unread_marks_;
  std::vector<cudaEvent_t> idle_marks_;
  cudaEvent_t last_mark_ = nullptr;  ///< The one that was read last.
  double last_mark_seconds_ = 0;
  std::mutex marks_mutex_;
};

Gpu* open_gpu(int index) { return new OpenGpu(index); }

std::vector<Dependency> find_dependencies() {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  // The runtime has loaded the driver, and is itself part of this library.
  void* const driver_library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  return {{"CUDA driver", driver_library != nullptr ? file_of(dlsym(driver_library, "cuInit")) : "",
           version_name(driver)},
          {"CUDA runtime", file_of(reinterpret_cast<const void*>(open_gpu)),
           version_name(CUDART_VERSION)},
          describe_cublaslt(),
          describe_cudnn(),
          describe_nccl()};
}

}  // namespace
}  // namespace tabiya::cuda

extern "C" {
__attribute__((visibility("default"))) tabiya::cuda::Library tabiya_cuda_9 = {
    tabiya::cuda::find, tabiya::cuda::open_gpu, tabiya::cuda::find_dependencies};
}
