// A block's threads are fibers. Each warp runs as far as it can before the next one starts, and so
// does each lane, which is the order most likely to expose a missing barrier.

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "tests/cuda_stand_in/internal.h"

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace tabiya::cuda {
/// What sm_86 has, and then room for a guard.
alignas(128) unsigned char shared_memory[100 << 10];
}  // namespace tabiya::cuda

namespace stand_in {

int running_architecture = 0;

namespace {

constexpr int kMaxThreads = 1024;
/// An odd number of cache lines, so that the stacks' tops do not share a cache set.
constexpr size_t kStackBytes = (64 << 10) + 320;
constexpr size_t kGuardBytes = 1 << 10;
/// Every float type reads these bytes as NaN.
constexpr unsigned char kPoison = 0xff;

enum class Stop : uint8_t { kAtWarpBarrier, kAtBlockBarrier, kAtEnd };

using Context = void* [5];

struct Fiber {
  Context context;
  bool started = false;
  Stop stop = Stop::kAtEnd;
  unsigned exchanges = 0;
};

Fiber fibers[kMaxThreads];
Context scheduler;
const std::function<void()>* thread_body = nullptr;
/// Two sets, since a lane may make its next offer before the others have read this one.
Offer offers[2][kWarpSize];

// The compiler's own jumps take nanoseconds, where swapcontext makes a system call.
[[gnu::noinline]] void jump(Context to) { __builtin_longjmp(to, 1); }

[[gnu::noinline]] void stop(Stop reason) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.stop = reason;
  if (__builtin_setjmp(fiber.context) == 0) jump(scheduler);
}

void run_threads() {
  while (true) {
    (*thread_body)();
    stop(Stop::kAtEnd);
  }
}

[[gnu::noinline]] void start(unsigned thread) {
  static auto* const stacks =
      static_cast<std::byte*>(mmap(nullptr, kMaxThreads * kStackBytes, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  demand(stacks != MAP_FAILED, "the stand-in needs memory for its stacks");
  fibers[thread].started = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = stacks + thread * kStackBytes, .ss_size = kStackBytes};
  context.uc_link = nullptr;
  makecontext(&context, run_threads, 0);
  setcontext(&context);
}

[[gnu::noinline]] void resume(unsigned thread) {
  threadIdx.x = thread;
  if (__builtin_setjmp(scheduler) != 0) return;
  if (!fibers[thread].started) start(thread);
  jump(fibers[thread].context);
}

Stop run_warp(unsigned first, bool backwards) {
  for (int lane = 0; lane < kWarpSize; ++lane) fibers[first + lane].exchanges = 0;
  while (true) {
    for (int i = 0; i < kWarpSize; ++i) resume(first + (backwards ? kWarpSize - 1 - i : i));
    const Fiber& lead = fibers[first];
    demand(std::all_of(&lead, &lead + kWarpSize,
                       [&](const Fiber& lane) {
                         return lane.stop == lead.stop && lane.exchanges == lead.exchanges;
                       }),
           "all lanes of a warp reach the same shuffles and barriers");
    if (lead.stop != Stop::kAtWarpBarrier) return lead.stop;
  }
}

void run_block(size_t shared_bytes, bool backwards) {
  unsigned char* const guard = tabiya::cuda::shared_memory + shared_bytes;
  std::fill(tabiya::cuda::shared_memory, guard + kGuardBytes, kPoison);
  const unsigned warps = blockDim.x / kWarpSize;
  for (unsigned ended = 0; ended == 0;) {
    for (unsigned i = 0; i < warps; ++i) {
      ended += run_warp((backwards ? warps - 1 - i : i) * kWarpSize, backwards) == Stop::kAtEnd;
    }
    demand(ended == 0 || ended == warps, "all warps of a block reach the same barriers");
  }
  demand(std::count(guard, guard + kGuardBytes, kPoison) == kGuardBytes,
         "a block stays within the shared memory that it asked for");
}

}  // namespace

void demand(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "The CUDA stand-in saw this rule broken: %s\n", rule);
  std::abort();
}

bool is_shared(const void* data) {
  using tabiya::cuda::shared_memory;
  return reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(shared_memory) <
         sizeof shared_memory;
}

const Offer* exchange(const void* offer, size_t bytes) {
  Offer* const all = offers[fibers[threadIdx.x].exchanges++ % 2];
  std::memcpy(all[threadIdx.x % kWarpSize].bytes, offer, bytes);
  stop(Stop::kAtWarpBarrier);
  return all;
}

void run_grid(dim3 grid, unsigned threads, size_t shared_bytes, bool backwards,
              const std::function<void()>& thread) {
  thread_body = &thread;
  gridDim = grid;
  blockDim = threads;
  const uint64_t blocks = uint64_t{grid.x} * grid.y;
  for (uint64_t i = 0; i < blocks; ++i) {
    const uint64_t block = backwards ? blocks - 1 - i : i;
    blockIdx = dim3(block % grid.x, block / grid.x, 0);
    run_block(shared_bytes, backwards);
  }
}

}  // namespace stand_in

void __syncthreads() { stand_in::stop(stand_in::Stop::kAtBlockBarrier); }
void __syncwarp() { stand_in::stop(stand_in::Stop::kAtWarpBarrier); }
