// What a build without CUTLASS has in place of mish_matmul.cu.

#include "tabiya/engine/backends/cuda/library/mish_matmul.cuh"

namespace tabiya::cuda {

constexpr const char* kAbsent = "this build has no CUTLASS";

bool has_mish_matmuls() { return false; }

const char* launch_mish_forward(const MishProblem&, const __nv_bfloat16*, __nv_bfloat16*) {
  return kAbsent;
}

const char* launch_mish_backward(const MishProblem&, const __nv_bfloat16*, float*) {
  return kAbsent;
}

}  // namespace tabiya::cuda
