// The ranks' processes meet in memory that rank 0 shares, and whose path is their id.

#include <fcntl.h>
#include <nccl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <string>
#include <thread>

#include "tabiya/engine/tensor/dtype.h"
#include "tests/cuda_stand_in/internal.h"

struct ncclComm {
  static constexpr int kMaxRanks = 4;
  static constexpr size_t kTermsAtOnce = 1 << 16;
  struct Shared {
    std::atomic<int64_t> arrivals;
    float terms[kMaxRanks][kTermsAtOnce];
  };

  Shared* shared;
  int size;
  int rank;
  int64_t meetings = 0;

  void meet() {
    ++shared->arrivals;
    for (++meetings; shared->arrivals < meetings * size;) std::this_thread::yield();
  }

  template <class T>
  void sum(const T* from, T* to, size_t count) {
    for (size_t first = 0; first < count; first += kTermsAtOnce) {
      const size_t length = std::min(count - first, kTermsAtOnce);
      for (size_t i = 0; i < length; ++i)
        shared->terms[rank][i] = static_cast<float>(from[first + i]);
      meet();
      for (size_t i = 0; i < length; ++i) {
        float total = 0;
        for (int other = 0; other < size; ++other) total += shared->terms[other][i];
        to[first + i] = T(total);
      }
      meet();
    }
  }
};

const char* ncclGetErrorString(ncclResult_t /*status*/) { return "an error of the stand-in"; }

ncclResult_t ncclGetVersion(int* version) {
  *version = 20'000;
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const int memory = memfd_create("ranks", MFD_CLOEXEC);
  *id = {};
  ("/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(memory))
      .copy(id->internal, sizeof id->internal - 1);
  return ftruncate(memory, sizeof(ncclComm::Shared)) == 0 ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRank(ncclComm_t* ranks, int size, ncclUniqueId id, int rank) {
  stand_in::demand(rank >= 0 && rank < size && size <= ncclComm::kMaxRanks,
                   "there are 1 to 4 ranks");
  stand_in::demand(size == 1 || std::getenv("NCCL_NVLS_ENABLE") != nullptr,
                   "sums in an NVSwitch, which do not repeat, are not left on by default");
  const int file = open(id.internal, O_RDWR | O_CLOEXEC);
  void* const memory =
      mmap(nullptr, sizeof(ncclComm::Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) return ncclSystemError;
  close(file);
  *ranks = new ncclComm{static_cast<ncclComm::Shared*>(memory), size, rank};
  (*ranks)->meet();
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclRedOp_t /*op*/, ncclComm_t ranks, cudaStream_t stream) {
  using tabiya::BFloat16;
  const size_t bytes = count * (type == ncclFloat32 ? 4 : 2);
  stand_in::demand(stand_in::is_on_device(from, bytes) && stand_in::is_on_device(to, bytes),
                   "NCCL sums the device's memory");
  stand_in::enqueue(stream, [=] {
    if (type == ncclFloat32)
      return ranks->sum(static_cast<const float*>(from), static_cast<float*>(to), count);
    ranks->sum(static_cast<const BFloat16*>(from), static_cast<BFloat16*>(to), count);
  });
  // A real GPU goes on by itself, and the other ranks rely on that.
  if (ranks->size > 1) cudaStreamSynchronize(stream);
  return ncclSuccess;
}
