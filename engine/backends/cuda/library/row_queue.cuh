#pragma once

// Keeps a thread's next rows on their way from memory. An H100 moves about 25 bytes a nanosecond to
// each multiprocessor, and a load under traffic takes most of a microsecond, so over 20 KiB must be
// in flight there. Two or three blocks with one vector a thread have 8 to 12 KiB. Their registers
// have no room for more, so the rows wait in shared memory.

#include "tabiya/engine/backends/cuda/library/ptx.cuh"

namespace tabiya::cuda {

inline constexpr int kRowQueueVectors = 12;
/// The shared memory of a block's queues, which is the most that a kernel gets without asking.
inline constexpr size_t kRowQueueBytes = kRowQueueVectors * kThreads * kVectorBytes;

/// One thread's queue of rows, each a pack of every input. No other thread touches its memory, so
/// it needs no barrier. Single elements are too small for cp.async, and sm_75 lacks it, so those
/// rows are loaded when popped.
template <class T, int N, int kInputs>
class RowQueue {
  static constexpr int kVectorSize = kVectorBytes / sizeof(T);
  static constexpr int kVectors = N / kVectorSize;  ///< In a pack.
  static constexpr int kRows = N > 1 ? std::min(kRowQueueVectors / (kInputs * kVectors), 6) : 1;

 public:
  /// The rows that are pushed before the first is popped, besides itself.
  static constexpr int kAhead = kRows - 1;
  static constexpr int64_t kNoRow = -1;

  /// Starts to load the row at `offset`. Past the last row, push kNoRow, which is never popped.
  TABIYA_DEVICE void push(const T* const (&inputs)[kInputs], int64_t offset) {
    if constexpr (N > 1) {
      if (!ptx::has_async_copies()) return;
#pragma unroll
      for (int k = 0; k < kInputs; ++k) {
        if (inputs[k] == nullptr || offset == kNoRow) continue;
#pragma unroll
        for (int v = 0; v < kVectors; ++v)
          ptx::copy_async(slot(next_, k, v), inputs[k] + offset + v * kVectorSize);
      }
      ptx::commit_copies();
      next_ = next_ + 1 == kRows ? 0 : next_ + 1;
    }
  }

  /// Takes the oldest row, which was pushed with `offset`. kAhead rows must have followed it, so it
  /// lies where the next one will go. An absent input gives zeros.
  TABIYA_DEVICE void pop(const T* const (&inputs)[kInputs], int64_t offset,
                         Pack<Wide<T>, N> (&values)[kInputs]) const {
    if constexpr (N > 1) ptx::wait_for_groups<kAhead>();
#pragma unroll
    for (int k = 0; k < kInputs; ++k) {
      values[k] = {};
      if (inputs[k] == nullptr) continue;
      if (N == 1 || !ptx::has_async_copies()) {
        values[k] = load<N>(inputs[k] + offset);
      } else if constexpr (N > 1) {
#pragma unroll
        for (int v = 0; v < kVectors; ++v) {
          const auto part = load<kVectorSize>(slot(next_, k, v));
#pragma unroll
          for (int i = 0; i < kVectorSize; ++i) values[k][v * kVectorSize + i] = part[i];
        }
      }
    }
  }

 private:
  /// Neighbouring threads have neighbouring vectors, so there is no bank conflict.
  TABIYA_DEVICE static T* slot(int row, int input, int vector) {
    return shared<T>() +
           (((row * kInputs + input) * kVectors + vector) * kThreads + threadIdx.x) * kVectorSize;
  }

  int next_ = 0;
};

}  // namespace tabiya::cuda
