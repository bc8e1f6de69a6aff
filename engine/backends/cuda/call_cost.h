#pragma once

// What a call of gpu.h costs: its launches, FLOPs and memory traffic. The dry run, the profile and
// the probe all count by this.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tabiya/engine/backends/cuda/gpu.h"
#include "tabiya/engine/base/profile.h"

namespace tabiya::cuda {

/// One array of a call. Its sizes count elements.
struct Operand {
  std::string_view name;
  const void* field;  ///< The pointer within the call that holds the array's address.
  uintptr_t address;
  DType dtype;
  int64_t extent;  ///< From its first element to its last, with any gaps.
  int64_t read;
  int64_t written;
};

struct CallCost {
  Activity activity;  ///< The kind of call, its main sizes and its FLOPs.
  /// Whatever else distinguishes calls with the same activity and operands, such as strides.
  std::string options;
  int64_t launches = 1;
  /// cuBLASLt and cuDNN split a long sum with a small result between blocks, and add the parts in a
  /// second kernel. This is an estimate of those kernels, which `launches` leaves out.
  int64_t split_sum_launches = 0;
  std::vector<Operand> operands;

  int64_t bytes_read_again = 0;  ///< By the second of its launches.

  /// The minimum traffic: each element that a launch reads or writes counts once.
  int64_t bytes() const;
  /// Returns a line such as "matmul [64, 8, 8] a:bf16 b:bf16 bias:bf16 out=bf16", in which `:`
  /// marks an input, `=` an output and `+=` an array that is both.
  std::string label() const;
};

/// The result points into `call`.
CallCost cost_of(const Call& call, int multiprocessors);

}  // namespace tabiya::cuda
