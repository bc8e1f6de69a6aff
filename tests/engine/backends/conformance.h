#pragma once

// The conformance suite runs every kernel of every backend against a plain f64 loop that is written
// from the contract in kernels.h. A case starts a Trial, asks it for operands, runs the kernel and
// states what it wants. To test a new backend, add a Subject to the list in conformance.cc.

#include <gtest/gtest.h>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <limits>
#include <source_location>
#include <string>
#include <vector>

#include "tabiya/engine/backends/backend.h"
#include "tabiya/engine/base/function_ref.h"
#include "tabiya/engine/tensor/random.h"
#include "tests/support/reference.h"

namespace tabiya::conformance {

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr DType kFloats[] = {DType::kF64, DType::kF32, DType::kF16, DType::kBF16};
inline constexpr Write kModes[] = {Write::kOverwrite, Write::kAdd};

/// What `dtype` holds after a store of `value`, by the rules of the general kernels.
double stored(double value, DType dtype);

/// A wanted value, with the sum of its terms' magnitudes, which bounds its rounding error.
struct Sum {
  double value = 0;
  double magnitude = 0;

  void add(double term) {
    value += term;
    magnitude += std::fabs(term);
  }
};

using Values = std::vector<double>;
using Sums = std::vector<Sum>;

enum class Layout : uint8_t {
  kDense,
  kPadded,            ///< With gaps between the rows.
  kTransposed,        ///< The last two axes are stored in the other order.
  kTransposedPadded,  ///< With gaps between the columns.
  kStepped,           ///< No axis has stride 1.
  kRepeatFirst,       ///< The first axis has stride 0. For inputs.
  kRepeatLast,        ///< The last axis has stride 0. For inputs.
};

/// A kernel's argument: a view into a larger buffer, whose other bytes are guards.
struct Operand {
  Tensor tensor;
  Write mode = Write::kOverwrite;
  Values values;  ///< Before the run, in row-major order.

  bool written = false;
  Tensor buffer;
  std::vector<int64_t> places;  ///< The elements' indices in the buffer.
  std::vector<std::byte> before;
  std::vector<std::vector<std::byte>> results;  ///< The buffer, for each thread count.

  double operator[](int64_t i) const { return values[i]; }
  bool present() const { return tensor.defined(); }
  operator Tensor() const { return tensor; }
  operator Destination() const { return {tensor, mode}; }
};

/// An optional argument that is left out. Whatever is expected of it holds.
inline const Operand kAbsent;

/// What a run of the suite tests.
struct Subject {
  enum class Kind : uint8_t { kCpu, kStandIn, kWideStandIn, kGpu };

  Kind kind;
  /// Whether every operand is aligned for vectors, as a GPU's fast paths need. Else half of them
  /// are aligned to their element type only.
  bool aligned = false;

  operator Device() const;
};

/// One call of a kernel. It owns the operands.
class Trial {
 public:
  using Where = std::source_location;

  /// `dtype` is that of the kernel's data, which limits the precision of all its results.
  Trial(Subject subject, DType dtype, RandomKey key)
      : device_(subject), aligned_(subject.aligned), dtype_(dtype), draws_(key) {}

  bool on_gpu() const { return device_.kind == Device::Kind::kCuda; }

  Values uniform(int64_t count, double low, double high);
  /// Whole numbers in [low, high].
  Values whole(int64_t count, int64_t low, int64_t high);

  /// Random values in [-2, 2).
  const Operand& input(const Shape& shape, DType dtype, Layout layout = Layout::kDense);
  /// The values are rounded to `dtype` first. Floats lie among NaNs, so that a stray read shows.
  const Operand& input(const Shape& shape, DType dtype, const Values& values,
                       Layout layout = Layout::kDense);
  /// Holds NaN, or 77 if it is no float, for Write::kOverwrite, and random values for Write::kAdd.
  const Operand& output(const Shape& shape, DType dtype, Write mode = Write::kOverwrite,
                        Layout layout = Layout::kDense);
  /// An operand that the kernel changes in place.
  const Operand& state(const Shape& shape, DType dtype, const Values& values);

  /// Runs the kernel twice, on a CPU for 1 thread and for 3, and checks that the bits repeat and
  /// that no input has changed.
  template <class Kernel>
  void run(const Kernel& args, Where where = Where::current()) {
    run_all([&](Backend& backend) { backend.run(args); }, where);
  }
  /// Like run(), for several kernels.
  void run_all(FunctionRef<void(Backend&)> kernels, Where where = Where::current());

  /// Checks the guards of `out`, and that it holds `want`, or has grown by it for Write::kAdd,
  /// within 1e-12 (f64) or 1e-5 of 1 + the magnitude, and one unit in the last place of a half.
  void expect(const Operand& out, const Sums& want, Where where = Where::current()) const;
  void expect(const Operand& out, const Values& want, Where where = Where::current()) const;
  /// Like expect(), but allows no error except the rounding of the store.
  void expect_exactly(const Operand& out, const Values& want, Where where = Where::current()) const;

 private:
  enum class Match : uint8_t { kClose, kExact };

  Operand& place(const Shape& shape, DType dtype, const Values& values, Layout layout,
                 std::byte guard);
  void compare(const Operand& out, const Sums& want, Match match, Where where) const;
  void fail(const Operand& culprit, const std::string& problem, Where where) const;

  Device device_;
  bool aligned_;
  DType dtype_;
  RandomStream draws_;
  std::deque<Operand> operands_;
};

class Conformance : public ::testing::TestWithParam<Subject> {
 protected:
  Conformance();
  ~Conformance() override;
  /// Makes f32 matmuls strict. It skips the test if its subject is a GPU and there is none.
  void SetUp() override;
  void TearDown() override;

  Trial start(DType dtype) { return {GetParam(), dtype, RandomKey(1).split(trials_++)}; }

 private:
  int threads_before_;
  uint64_t trials_ = 0;
};

inline constexpr Activation kActivations[] = {
    Activation::kIdentity, Activation::kRelu, Activation::kReluSquared, Activation::kSigmoid,
    Activation::kTanh,     Activation::kGelu, Activation::kGeluApprox,  Activation::kSwish,
    Activation::kElu,      Activation::kSelu, Activation::kSoftplus,    Activation::kMish,
    Activation::kFastTanh};

}  // namespace tabiya::conformance
