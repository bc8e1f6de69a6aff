#pragma once

// What the definitions of all calls share.

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "tests/gpu_probe/expected.h"
#include "tests/support/reference.h"

namespace tabiya::probe {

namespace call = cuda::call;
using conformance::reference_activation;
using conformance::reference_log_softmax;
using cuda::Array;
using Row = std::vector<double>;
using Formula = std::function<double(int64_t)>;

/// The tensor cores truncate their sums, and TF32 keeps 11 bits of each factor.
inline constexpr double kLongSumTolerance = 2e-3;

/// The result's own rounding is a quarter of this or less.
inline double tolerance_of(DType dtype) {
  if (dtype == DType::kBF16) return 0x1p-6;
  if (dtype == DType::kF16) return 0x1p-9;
  return is_float(dtype) ? 1e-4 : 0;
}

double sum(int64_t count, const auto& term) {
  double total = 0;
  for (int64_t i = 0; i < count; ++i) total += term(i);
  return total;
}

Row row_of(int64_t count, const auto& element) {
  Row row(count);
  for (int64_t i = 0; i < count; ++i) row[i] = element(i);
  return row;
}

/// Returns where an array's element with this row-major index lies.
inline int64_t offset_of(const Array& array, int64_t index) {
  int64_t offset = 0;
  for (int axis = array.rank() - 1; axis >= 0; index /= array.dim(axis--)) {
    offset += index % array.dim(axis) * array.strides()[axis];
  }
  return offset;
}

/// Collects the outputs of one call.
class Expectations {
 public:
  explicit Expectations(Inputs& inputs) : in_(inputs) {}

  std::vector<ExpectedOutput> outputs;

 protected:
  /// Reads a strided input by row-major index.
  Formula by_index(const Array& x, bool is_positive = false) {
    return [x, values = is_positive ? in_.positive(x) : in_.normal(x)](int64_t i) {
      return values[offset_of(x, i)];
    };
  }
  void elementwise(const Array& out, const Formula& value, double min_tolerance = 0) {
    strided(
        out, out.size(), [=](int64_t i) { return Element{offset_of(out, i), value(i)}; },
        min_tolerance);
  }
  /// Adds what the array held before if the call adds to it, and converts as a store does.
  void strided(const Array& array, int64_t count, const std::function<Element(int64_t)>& element,
               double min_tolerance = 0) {
    if (array.data == nullptr) return;
    const Values before = array.add ? in_.normal(array) : Values();
    const auto stored = [=](int64_t i) {
      auto [offset, value] = element(i);
      value += before[offset];
      if (array.dtype == DType::kBool) value = value != 0 ? 1 : 0;
      return Element{offset, is_float(array.dtype) ? value : std::trunc(value)};
    };
    const double tolerance = tolerance_of(array.dtype);
    outputs.push_back(
        {&array.data, count, stored, tolerance > 0 ? std::max(tolerance, min_tolerance) : 0});
  }
  void dense(const Array& array, int64_t count, const Formula& value, double min_tolerance = 0) {
    strided(array, count, [=](int64_t i) { return Element{i, value(i)}; }, min_tolerance);
  }
  /// `term` takes an index into [rows, columns].
  void column_sums(const Array& sums, int64_t rows, const Formula& term) {
    const auto column = [=](int64_t j) {
      return sum(rows, [&](int64_t row) { return term(row * sums.size() + j); });
    };
    elementwise(sums, column, kLongSumTolerance);
  }
  /// Sums that would take the host too long are held to the call's own output, whose samples are
  /// checked. Its rows lie `stride` apart.
  void sums_of_output(const Array& sums, const Array& of, int64_t stride, double scale) {
    if (!sums) return;
    elementwise(sums, [](int64_t) { return 0.0; }, tolerance_of(of.dtype));
    outputs.back().summed = {&of.data, of.size() / sums.size(), stride, scale};
  }

  Inputs& in_;
};

/// The part of expected_outputs() that knows the calls of convolutional nets.
std::vector<ExpectedOutput> expected_image_outputs(const cuda::Call& call, Inputs& inputs);

}  // namespace tabiya::probe
