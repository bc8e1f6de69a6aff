#pragma once

// The matmuls that have Mish in their epilogue, on Hopper's tensor cores. They are defined in
// cutlass/, and by the emulator. CUTLASS is slow to compile, so this includes none of the headers
// that change with the list of kernels.

#include <cuda_bf16.h>
#include <cuda_runtime.h>

namespace tabiya::cuda {

/// Whether this build has the kernels. They run on sm_90 alone.
bool has_mish_matmuls();

/// A block computes this many rows and columns of the result at a time.
inline constexpr int kMishTileRows = 256;
inline constexpr int kMishTileColumns = 64;

/// out [rows, n] from x [rows, k]. All arrays are contiguous and aligned to 16 bytes, no size is 0,
/// and k and n are multiples of 8.
struct MishProblem {
  int rows, k, n;
  float scale;
  const __nv_bfloat16* x;
  const __nv_bfloat16* weights;
  __nv_bfloat16* out;
  int multiprocessors;
  cudaStream_t stream;
};

// Both return null once their one launch is queued, or else the cause of the failure.

/// With weights [k, n]: argument = scale * x weights + bias, and out = mish(argument) of the
/// rounded argument. `bias` and `argument` may be null.
const char* launch_mish_forward(const MishProblem& problem, const __nv_bfloat16* bias,
                                __nv_bfloat16* argument);

/// With weights [n, k]: out = scale * x weights^T * mish'(argument). Unless it is null, `sums` gets
/// a row for each tile of rows, which holds the tile's column sums before rounding. Each row is
/// padded to whole tiles of columns.
const char* launch_mish_backward(const MishProblem& problem, const __nv_bfloat16* argument,
                                 float* sums);

}  // namespace tabiya::cuda
