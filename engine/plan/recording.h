#pragma once

// The kernel calls that a function makes on the CPU for one item of a batch.

#include <unordered_set>
#include <variant>
#include <vector>

#include "tabiya/engine/backends/image_kernels.h"
#include "tabiya/engine/backends/kernels.h"
#include "tabiya/engine/base/function_ref.h"

namespace tabiya::plan {

/// The kernels that can be planned.
using Kernel =
    std::variant<kernel::Fill, kernel::Copy, kernel::Binary, kernel::Gather, kernel::ExpandBits,
                 kernel::Activate, kernel::Softmax, kernel::LayerNorm, kernel::Matmul,
                 kernel::Attention, kernel::Convolution, kernel::PixelSums, kernel::ScaleChannels>;

struct Call {
  Kernel kernel;
  std::vector<Tensor> reads;
  std::vector<Tensor> writes;
};

/// A variable is a tensor whose storage depends on the inputs. All others are constants, and keep
/// the values that they got during the recording.
struct Recording {
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;  ///< They may be undefined.
  std::vector<Call> calls;      ///< Those that write variables, in order.
  std::unordered_set<const Storage*> variables;

  bool is_variable(const Tensor& x) const { return variables.contains(x.storage().get()); }
};

/// Runs `function`, which computes f32 outputs from the contiguous `inputs`. Its choice of kernels
/// must not depend on their values. A kernel that is not a Kernel throws std::logic_error.
Recording record_calls(std::vector<Tensor> inputs, FunctionRef<std::vector<Tensor>()> function);

/// The calls that `results` depend on, in order.
std::vector<const Call*> calls_needed_for(const Recording& recording,
                                          const std::vector<Tensor>& results);

/// Where each of a view's elements lies, in row-major order, counted from its first one.
std::vector<int32_t> offsets_of(const Tensor& x);

}  // namespace tabiya::plan
