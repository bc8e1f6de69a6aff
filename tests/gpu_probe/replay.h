#pragma once

#include <deque>
#include <string>
#include <vector>

#include "tabiya/engine/backends/cuda/call_cost.h"
#include "tabiya/engine/backends/cuda/stored_call.h"
#include "tests/gpu_probe/expected.h"
#include "tests/gpu_probe/inputs.h"
#include "tests/gpu_probe/machine.h"
#include "tests/gpu_probe/routes.h"

namespace tabiya::probe {

inline constexpr const char* kPassed = "ok";

struct Measurement {
  std::string status = kPassed;  ///< Otherwise it says what is wrong.
  double error = 0;              ///< The largest relative error of an output.
  double seconds = 0;
  std::string algorithm;  ///< The library's own name for it, in hexadecimal, if a library ran.
};

/// One recorded call with random inputs, in several copies that together exceed the GPU's cache.
class Replay {
 public:
  /// The call must outlive this.
  Replay(Machine& machine, const cuda::Call& call);

  const cuda::CallCost& cost() const { return cost_; }
  /// Checks the call's results on this route, and times it.
  Measurement measure(const Route& route);

 private:
  /// Elements of one output, and their right values.
  struct Samples {
    size_t operand;
    std::vector<int32_t> places;
    std::vector<double> values;
    double tolerance;
    Summed summed;
  };
  struct Copy {
    explicit Copy(const cuda::Call& recorded) : call(recorded) {}
    cuda::StoredCall call;
    std::vector<Tensor> buffers;  ///< One for each operand, with guards around it.
  };

  void choose_samples(const cuda::Call& call);
  void add_copy(const cuda::Call& call);
  /// Fills an input with its values, and an output and the guards with NaN.
  void reset(size_t operand, const Tensor& buffer);
  /// Runs `count` copies in turn, and returns the mean time.
  double run(size_t first, size_t count, const cuda::Variants& variants);
  /// Returns the relative error of the first copy's samples.
  double error_of(const Samples& samples) const;
  /// Compares the first two copies, which have run once each.
  void check(Measurement& result) const;

  Machine& machine_;
  cuda::CallCost cost_;
  Inputs inputs_;
  std::vector<Samples> samples_;
  std::deque<Copy> copies_;
};

}  // namespace tabiya::probe
