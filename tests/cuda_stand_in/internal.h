#pragma once

#include <cuda_runtime.h>

#include "tests/cuda_stand_in/state.h"

extern "C" __attribute__((visibility("default"))) tabiya::testing::StandInState tabiya_stand_in;

namespace stand_in {

/// Runs every thread of every block. `backwards` reverses the order of blocks, warps and lanes.
void run_grid(dim3 grid, unsigned threads, size_t shared_bytes, bool backwards,
              const std::function<void()>& thread);

/// Queues work that may touch device memory.
void enqueue(cudaStream_t stream, std::function<void()> work);

int architecture_of(cudaStream_t stream);

/// Whether the bytes lie within one live allocation on the device.
bool is_on_device(const void* data, size_t bytes);

}  // namespace stand_in
