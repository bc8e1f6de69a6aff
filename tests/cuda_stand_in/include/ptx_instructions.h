#pragma once

// The instructions of ptx.cuh, with the fragment layouts that the PTX ISA gives for them. There, a
// lane's group is lane / 4, and its place in the group is lane % 4.

#include <cuda_runtime.h>

#include <array>
#include <bit>
#include <vector>

namespace tabiya::cuda::ptx {

inline int lane() { return static_cast<int>(threadIdx.x % stand_in::kWarpSize); }

template <class T>
T offered(const stand_in::Offer* offers, int from) {
  T value;
  std::memcpy(&value, offers[from].bytes, sizeof value);
  return value;
}

template <bool kTransposed>
void ldmatrix(uint32_t (&to)[4], const void* row) {
  stand_in::demand(stand_in::is_shared(row) && reinterpret_cast<uintptr_t>(row) % 16 == 0,
                   "ldmatrix reads rows of shared memory that are aligned to 16 bytes");
  using Row = std::array<uint16_t, 8>;
  const stand_in::Offer* const rows = stand_in::exchange(row, sizeof(Row));
  for (int matrix = 0; matrix < 4; ++matrix) {
    const auto element = [&](int column) -> uint32_t {
      const int group = lane() / 4;
      return kTransposed ? offered<Row>(rows, 8 * matrix + column)[group]
                         : offered<Row>(rows, 8 * matrix + group)[column];
    };
    to[matrix] = element(2 * (lane() % 4)) | element(2 * (lane() % 4) + 1) << 16;
  }
}

template <class T>
void mma(float* c, const uint32_t (&a)[4], const uint32_t (&b)[2]) {
  stand_in::demand(stand_in::running_architecture >= 80 || std::is_same_v<T, F16>,
                   "sm_75's tensor cores multiply only f16");
  // A register holds two terms of a half type, or one of TF32, whose low bits are not read.
  constexpr int kPerWord = 4 / sizeof(T);
  struct Terms {
    float a[4][kPerWord], b[2][kPerWord];
  } own;
  const auto unpack = [](uint32_t word, float* terms) {
    if constexpr (kPerWord == 1) word &= 0xffffe000;
    for (int i = 0; i < kPerWord; ++i)
      terms[i] = convert<float>(std::bit_cast<Pack<T, kPerWord>>(word)[i]);
  };
  for (int i = 0; i < 4; ++i) unpack(a[i], own.a[i]);
  for (int i = 0; i < 2; ++i) unpack(b[i], own.b[i]);
  const stand_in::Offer* const offers = stand_in::exchange(&own, sizeof own);

  for (int i = 0; i < 4; ++i) {
    // Result i is in the row group + 8 (i / 2), and in the column 2 place + i % 2.
    const int column = 2 * (lane() % 4) + i % 2;
    double sum = c[i];
    for (int place = 0; place < 4; ++place) {
      const auto left = offered<Terms>(offers, lane() / 4 * 4 + place);
      const auto right = offered<Terms>(offers, column * 4 + place);
      // The first half of the terms is in a0, a1 and b0, and the second in a2, a3 and b1. a1 and a3
      // hold the lower eight rows.
      for (int half = 0; half < 2; ++half) {
        for (int term = 0; term < kPerWord; ++term)
          sum += double{left.a[2 * half + i / 2][term]} * right.b[half][term];
      }
    }
    c[i] = static_cast<float>(sum);
  }
}

/// Rounds to 10 bits of mantissa, with ties away from zero.
inline uint32_t to_tf32(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return isfinite(value) ? (bits + 0x1000) & 0xffffe000 : bits;
}

inline bool has_async_copies() { return stand_in::running_architecture >= 80; }

struct PendingCopy {
  void* to;
  const void* from;
  int commits = 0;  ///< The groups that were made since it started, its own included.
};

inline std::vector<PendingCopy>& pending_copies() {
  static std::vector<PendingCopy> by_thread[1024];
  return by_thread[threadIdx.x];
}

/// The destination holds NaN from now until the thread waits.
inline void copy_async(void* to, const void* from) {
  stand_in::demand(
      stand_in::is_shared(to) && !stand_in::is_shared(from) &&
          (reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from)) % 16 == 0,
      "cp.async copies 16 aligned bytes from global to shared memory");
  std::memset(to, 0xff, 16);
  pending_copies().push_back({to, from});
}

inline void wait_for_copies() {
  for (const PendingCopy& copy : pending_copies()) std::memcpy(copy.to, copy.from, 16);
  pending_copies().clear();
}

inline void commit_copies() {
  for (PendingCopy& copy : pending_copies()) ++copy.commits;
}

template <int kPending>
void wait_for_groups() {
  std::erase_if(pending_copies(), [](const PendingCopy& copy) {
    if (copy.commits > kPending) std::memcpy(copy.to, copy.from, 16);
    return copy.commits > kPending;
  });
}

}  // namespace tabiya::cuda::ptx
