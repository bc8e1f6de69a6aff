// Streams run their work as late as they may: when something waits for it. So a missing wait, or a
// buffer that is reused too soon, gives wrong results.
//
// The pool's memory starts as NaN and has a guard behind each block. It faults when the host
// touches it, except between a wait and the next allocation or launch.

#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <deque>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "tests/cuda_stand_in/internal.h"

tabiya::testing::StandInState tabiya_stand_in = [] {
  const auto setting = [](const char* name, int64_t usual) -> int64_t {
    const char* const text = std::getenv(name);
    return text != nullptr ? std::strtoll(text, nullptr, 10) : usual;
  };
  return tabiya::testing::StandInState{
      .total_bytes = setting("TABIYA_STAND_IN_BYTES", int64_t{8} << 30),
      .gpus = setting("TABIYA_STAND_IN_GPUS", 1),
      .refusals = setting("TABIYA_STAND_IN_REFUSALS", 0),
      .faulting_choice = setting("TABIYA_STAND_IN_FAULTING_CHOICE", 0),
      .wrong_choice = setting("TABIYA_STAND_IN_WRONG_CHOICE", 0),
      .cudnn_status = static_cast<int>(setting("TABIYA_STAND_IN_CUDNN_STATUS", 0))};
}();

struct CUgraph_st {
  std::vector<std::function<void()>> work;
};

struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
  int architecture = tabiya_stand_in.architecture;
  int multiprocessors = tabiya_stand_in.multiprocessors;
  cudaGraph_t capture = nullptr;
  std::deque<std::function<void()>> queue;
  uint64_t done = 0;

  uint64_t end() const { return done + queue.size(); }
  void run_until(uint64_t position) {
    for (; done < position; ++done, queue.pop_front()) queue.front()();
  }
};

struct CUevent_st {
  cudaStream_t stream = nullptr;
  uint64_t position = 0;
  bool keeps_time = false;
  std::chrono::steady_clock::time_point time;  ///< When its stream reached it.

  void reach() const {
    if (stream != nullptr) stream->run_until(position);
  }
};

struct CUmemPoolHandle_st {
  static constexpr size_t kAddressBytes = size_t{64} << 30;
  static constexpr size_t kGuardBytes = 256;

  std::byte* start = static_cast<std::byte*>(
      mmap(nullptr, kAddressBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  size_t extent = 0;
  size_t open_bytes = 0;
  uint64_t used = 0;
  uint64_t max_used = 0;
  /// A freed block is reused only on the same stream. Each GPU that is opened has its own.
  std::map<std::pair<cudaStream_t, size_t>, std::vector<std::byte*>> idle;

  static size_t capacity_of(size_t bytes) { return (bytes + 255) / 256 * 256 + kGuardBytes; }

  void open() {
    if (open_bytes < extent) mprotect(start, open_bytes = extent, PROT_READ | PROT_WRITE);
  }
  void close() {
    if (open_bytes > 0) mprotect(start, std::exchange(open_bytes, 0), PROT_NONE);
  }
};

namespace stand_in {
namespace {

constexpr std::byte kPoison{0xff};
constexpr std::byte kGuard{0xfe};

struct SharedMemory {
  int per_multiprocessor;
  int reserved_per_block;
};

SharedMemory shared_memory_of(int architecture) {
  if (architecture == 75) return {64 << 10, 0};
  return {(architecture == 90 ? 228 : 100) << 10, 1 << 10};
}

/// The size of each allocation, by its address.
using Allocations = std::map<const std::byte*, size_t>;

struct Machine {
  std::recursive_mutex mutex;
  CUmemPoolHandle_st pool;
  Allocations device;
  Allocations pinned;
  std::map<const void*, size_t> shared_limits;
  std::map<const void*, uint64_t> launches;
};

/// The machine is never destroyed, since static tensors may outlive it.
Machine& machine() {
  static auto* const one = new Machine;
  return *one;
}

bool lies_in(const Allocations& allocations, const void* data, size_t bytes) {
  const auto* const first = static_cast<const std::byte*>(data);
  auto found = allocations.upper_bound(first);
  if (found == allocations.begin()) return false;
  --found;
  return first + bytes <= found->first + found->second;
}

}  // namespace

bool is_on_device(const void* data, size_t bytes) {
  const std::lock_guard lock(machine().mutex);
  return lies_in(machine().device, data, bytes);
}

void enqueue(cudaStream_t stream, std::function<void()> work) {
  demand(stream != nullptr, "no work goes to the default stream");
  const std::lock_guard lock(machine().mutex);
  if (stream->capture != nullptr) return stream->capture->work.push_back(std::move(work));
  stream->queue.push_back(std::move(work));
}

int architecture_of(cudaStream_t stream) { return stream->architecture; }

void* reserve(size_t bytes, bool on_device) {
  const std::lock_guard lock(machine().mutex);
  auto* const data = static_cast<std::byte*>(std::aligned_alloc(256, (bytes + 255) / 256 * 256));
  (on_device ? machine().device : machine().pinned)[data] = bytes;
  return data;
}

int ptx_version() { return tabiya_stand_in.architecture; }

void allow_shared_bytes(const void* function, int bytes) {
  demand(bytes <= 99 << 10, "a block has at most 99 KiB of shared memory on sm_86");
  const std::lock_guard lock(machine().mutex);
  machine().shared_limits[function] = bytes;
}

void launch(const cudaLaunchConfig_t& config, const void* function, std::function<void()> thread) {
  const std::lock_guard lock(machine().mutex);
  const auto& [grid, block, shared_bytes, stream] = config;
  demand(grid.x > 0 && grid.x <= INT32_MAX && grid.y > 0 && grid.y <= 65535 && grid.z == 1,
         "a grid has 1 to 2^31 - 1 by 1 to 65535 blocks");
  demand(block.x > 0 && block.x <= 1024 && block.x % kWarpSize == 0 && block.y * block.z == 1,
         "a block is a line of 1 to 32 whole warps");
  demand(shared_bytes <= std::max<size_t>(48 << 10, machine().shared_limits[function]),
         "a kernel asks before it takes over 48 KiB of shared memory");
  const SharedMemory memory = shared_memory_of(stream->architecture);
  const auto room = static_cast<int64_t>(
      memory.per_multiprocessor / std::max<size_t>(shared_bytes + memory.reserved_per_block, 1) *
      stream->multiprocessors);
  demand(room > 0, "a block's shared memory fits in a multiprocessor");
  tabiya_stand_in.last_waves = (int64_t{grid.x} * grid.y + room - 1) / room;
  ++tabiya_stand_in.launches;
  machine().pool.close();
  // The order alternates, so that a kernel with a race gives different bits in two runs.
  const bool backwards = machine().launches[function]++ % 2 == 1;
  enqueue(stream, [config, backwards, thread = std::move(thread)] {
    running_architecture = config.stream->architecture;
    run_grid(config.gridDim, config.blockDim.x, config.dynamicSmemBytes, backwards, thread);
  });
}

}  // namespace stand_in

using stand_in::demand;
using stand_in::enqueue;
using stand_in::is_on_device;
using stand_in::machine;

static void demand_no_capture(cudaStream_t stream) {
  demand(stream->capture == nullptr,
         "a graph holds only kernels: no wait, event, copy or allocation");
}

const char* cudaGetErrorString(cudaError_t /*status*/) { return "an error of the stand-in"; }
cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES");
  *count = visible != nullptr && *visible == '\0' ? 0 : static_cast<int>(tabiya_stand_in.gpus);
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaSetDevice(int device) {
  demand(device >= 0 && device < tabiya_stand_in.gpus, "the GPU exists");
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  return tabiya_stand_in.faulted ? cudaErrorIllegalAddress : cudaSuccess;
}

cudaError_t cudaFree(void* data) {
  const std::lock_guard lock(machine().mutex);
  const auto allocation = machine().device.extract(static_cast<std::byte*>(data));
  demand(!allocation.empty(), "only a live allocation is freed");
  machine().pool.used -= allocation.mapped();
  return cudaSuccess;
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
  demand(pool->used == 0, "a pool that is destroyed while in use keeps its memory");
  return cudaSuccess;
}

// As on a GPU, a reset leaves a pool's memory alone.
cudaError_t cudaDeviceReset() {
  const std::lock_guard lock(machine().mutex);
  tabiya_stand_in.faulted = false;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int /*device*/) {
  const int architecture = tabiya_stand_in.architecture;
  const stand_in::SharedMemory memory = stand_in::shared_memory_of(architecture);
  *value =
      std::map<cudaDeviceAttr, int>{
          {cudaDevAttrComputeCapabilityMajor, architecture / 10},
          {cudaDevAttrComputeCapabilityMinor, architecture % 10},
          {cudaDevAttrMemoryPoolsSupported, 1},
          {cudaDevAttrMaxSharedMemoryPerMultiprocessor, memory.per_multiprocessor},
          {cudaDevAttrReservedSharedMemoryPerBlock, memory.reserved_per_block}}
          .at(which);
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  const int architecture = tabiya_stand_in.architecture;
  *properties = {"host stand-in", architecture / 10, architecture % 10,
                 tabiya_stand_in.multiprocessors, /*l2CacheSize=*/16 << 10};
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = new CUstream_st;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const std::lock_guard lock(machine().mutex);
  demand_no_capture(stream);
  ++tabiya_stand_in.stream_waits;
  if (tabiya_stand_in.faulted) return cudaErrorIllegalAddress;
  machine().pool.open();
  stream->run_until(stream->end());
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const std::lock_guard lock(machine().mutex);
  demand_no_capture(stream);
  enqueue(stream, [recorded = *event] { recorded.reach(); });
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  *event = new CUevent_st{.keeps_time = (flags & cudaEventDisableTiming) == 0};
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const std::lock_guard lock(machine().mutex);
  demand_no_capture(stream);
  if (event->keeps_time)
    enqueue(stream, [event] { event->time = std::chrono::steady_clock::now(); });
  event->stream = stream;
  event->position = stream->end();
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const std::lock_guard lock(machine().mutex);
  if (event->stream == nullptr) return cudaSuccess;
  ++tabiya_stand_in.event_waits;
  if (tabiya_stand_in.faulted) return cudaErrorIllegalAddress;
  machine().pool.open();
  event->reach();
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const std::lock_guard lock(machine().mutex);
  for (const cudaEvent_t event : {start, end}) {
    demand(event->keeps_time && event->stream != nullptr && event->stream->done >= event->position,
           "only events that keep time and have been reached give a time");
  }
  *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count();
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const std::lock_guard lock(machine().mutex);
  *total = tabiya_stand_in.total_bytes;
  *free = *total - std::min<size_t>(*total, machine().pool.used);
  return cudaSuccess;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  demand(properties->allocType == cudaMemAllocationTypePinned &&
             properties->location.type == cudaMemLocationTypeDevice,
         "a pool holds pinned memory on a device");
  *pool = &machine().pool;
  demand((*pool)->start != MAP_FAILED, "the stand-in needs 64 GiB of addresses");
  return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr which,
                                    void* /*value*/) {
  demand(which == cudaMemPoolAttrReleaseThreshold, "only a pool's threshold is set");
  return cudaSuccess;
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr which, void* value) {
  const std::lock_guard lock(machine().mutex);
  *static_cast<uint64_t*>(value) =
      which == cudaMemPoolAttrUsedMemHigh ? pool->max_used : pool->used;
  return cudaSuccess;
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t /*pool*/, size_t /*kept_bytes*/) {
  const std::lock_guard lock(machine().mutex);
  ++tabiya_stand_in.trims;
  tabiya_stand_in.stranded_bytes = 0;
  return cudaSuccess;
}

cudaError_t cudaMallocFromPoolAsync(void** data, size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t stream) {
  const std::lock_guard lock(machine().mutex);
  demand_no_capture(stream);
  const int64_t room = tabiya_stand_in.total_bytes - tabiya_stand_in.stranded_bytes;
  if (static_cast<int64_t>(pool->used + bytes) > room) return cudaErrorMemoryAllocation;
  pool->close();
  const size_t capacity = pool->capacity_of(bytes);
  std::vector<std::byte*>& idle = pool->idle[{stream, capacity}];
  if (idle.empty()) {
    demand(pool->extent + capacity <= pool->kAddressBytes, "the stand-in has 64 GiB of addresses");
    idle.push_back(pool->start + std::exchange(pool->extent, pool->extent + capacity));
  }
  std::byte* const block = idle.back();
  idle.pop_back();
  pool->used += bytes;
  pool->max_used = std::max(pool->max_used, pool->used);
  machine().device[block] = bytes;
  enqueue(stream, [=] {
    std::fill(block, block + bytes, stand_in::kPoison);
    std::fill(block + bytes, block + capacity, stand_in::kGuard);
  });
  *data = block;
  return cudaSuccess;
}

cudaError_t cudaFreeAsync(void* data, cudaStream_t stream) {
  const std::lock_guard lock(machine().mutex);
  demand_no_capture(stream);
  auto* const block = static_cast<std::byte*>(data);
  const auto allocation = machine().device.extract(block);
  demand(!allocation.empty(), "only a live allocation is freed");
  const size_t bytes = allocation.mapped();
  const size_t capacity = CUmemPoolHandle_st::capacity_of(bytes);
  machine().pool.used -= bytes;
  machine().pool.idle[{stream, capacity}].push_back(block);
  enqueue(stream, [=] {
    demand(std::all_of(block + bytes, block + capacity,
                       [](std::byte x) { return x == stand_in::kGuard; }),
           "nothing writes past the end of an allocation");
    std::fill(block, block + bytes, stand_in::kPoison);
  });
  return cudaSuccess;
}

cudaError_t cudaHostRegister(void* data, size_t bytes, unsigned /*flags*/) {
  const std::lock_guard lock(machine().mutex);
  demand(!stand_in::lies_in(machine().pinned, data, 1), "memory is pinned only once");
  if (tabiya_stand_in.refuses_to_pin) return cudaErrorMemoryAllocation;
  machine().pinned[static_cast<std::byte*>(data)] = bytes;
  tabiya_stand_in.registered_bytes += static_cast<int64_t>(bytes);
  return cudaSuccess;
}

cudaError_t cudaHostUnregister(void* data) {
  const std::lock_guard lock(machine().mutex);
  const auto allocation = machine().pinned.extract(static_cast<std::byte*>(data));
  demand(!allocation.empty(), "only the start of pinned memory is unpinned");
  tabiya_stand_in.registered_bytes -= static_cast<int64_t>(allocation.mapped());
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes, cudaStream_t stream) {
  demand(is_on_device(data, bytes), "a memset stays within an allocation on the device");
  enqueue(stream, [=] { std::memset(data, value, bytes); });
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const std::lock_guard lock(machine().mutex);
  demand_no_capture(stream);
  demand(is_on_device(to, bytes) == (kind != cudaMemcpyDeviceToHost) &&
             is_on_device(from, bytes) == (kind != cudaMemcpyHostToDevice),
         "a copy's ends are where its kind says, and within their allocations");
  if (kind == cudaMemcpyHostToDevice) {
    demand(stand_in::lies_in(machine().pinned, from, bytes), "uploads come from pinned memory");
    ++tabiya_stand_in.uploads;
    tabiya_stand_in.last_upload = from;
    tabiya_stand_in.uploaded_bytes += static_cast<int64_t>(bytes);
  }
  if (kind == cudaMemcpyDeviceToHost) ++tabiya_stand_in.downloads;
  enqueue(stream, [=] {
    demand(kind != cudaMemcpyHostToDevice || stand_in::lies_in(machine().pinned, from, bytes),
           "memory stays pinned until its upload has ended");
    std::memcpy(to, from, bytes);
  });
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  demand(event->stream == nullptr || event->stream->done >= event->position,
         "only an event that has been reached is destroyed");
  delete event;
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  const std::lock_guard lock(machine().mutex);
  demand_no_capture(stream);
  stream->capture = new CUgraph_st;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const std::lock_guard lock(machine().mutex);
  *graph = std::exchange(stream->capture, nullptr);
  demand(*graph != nullptr, "only a capture that has begun is ended");
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  *executable = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  const std::lock_guard lock(machine().mutex);
  demand_no_capture(stream);
  ++tabiya_stand_in.graph_launches;
  machine().pool.close();
  for (const std::function<void()>& work : executable->work) enqueue(stream, work);
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}
