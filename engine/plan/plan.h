#pragma once

// Evaluates one function many times on a CPU thread. The function runs once, on one item, and its
// kernel calls are recorded. A plan replays them for any number of items, with the weights packed
// and quantized, the constants folded, and all memory laid out in advance.

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "tabiya/engine/base/function_ref.h"
#include "tabiya/engine/tensor/allocator.h"
#include "tabiya/engine/tensor/tensor.h"

namespace tabiya {

/// How a plan multiplies. Everything else is f32.
enum class Arithmetic : uint8_t {
  kF32,
  /// 16-bit integers where they are faster, with a relative error of about 1e-4 in each layer.
  kFine,
  /// Faster, and for a function that has been seen to bear it. Convolutions give up three bits.
  /// With 8-bit dot products, dense layers take 8 bits between the first layer norm and the last,
  /// where a residual stream dilutes their error.
  kCoarse,
};

/// Threads may share a plan. An item's results do not depend on the other items.
class Plan {
 public:
  /// `function` computes f32 outputs for one item from `inputs`, which are contiguous and on the
  /// CPU. Outputs are contiguous or undefined. The first is computed only where select() asks.
  Plan(std::vector<Tensor> inputs, FunctionRef<std::vector<Tensor>()> function,
       Arithmetic arithmetic);
  Plan(Plan&&) noexcept;
  Plan& operator=(Plan&&) noexcept;
  ~Plan();

  /// Whether Arithmetic::kCoarse has changed any step.
  bool is_coarse() const;
  /// The narrowest type that the plan multiplies: "f32", "int16" or "int8".
  std::string_view type_name() const;
  /// Measures the multiply-add peak of that type on the engine's threads, in FLOP/s.
  double measure_peak_flops() const;

 private:
  struct Parts;

 public:
  /// One thread's memory for a few items. The plan must outlive it.
  class Workspace {
   public:
    explicit Workspace(const Plan& plan);

    int max_items() const;
    /// Where to write an item's input before each run().
    std::byte* input(int index, int item) const;
    /// Computes the first `items` items.
    void run(int items);
    /// One of the outputs after the first, or null if it is undefined.
    const float* output(int index, int item) const;
    /// Computes these elements of the first output, which must be defined, after run().
    void select(int item, std::span<const uint16_t> indices, float* to) const;

   private:
    const Parts* parts_;
    Block memory_;
  };

 private:
  std::unique_ptr<Parts> parts_;
};

}  // namespace tabiya
