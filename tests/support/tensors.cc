#include "tests/support/tensors.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/tensor/random.h"

namespace tabiya::testing {
namespace {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

/// One unit in the last place of a half type; 0 for the others.
double last_place(DType dtype, double value) {
  if (dtype == DType::kF16) return std::ldexp(1.0, std::max(std::ilogb(value), -14) - 10);
  if (dtype == DType::kBF16) return std::ldexp(1.0, std::max(std::ilogb(value), -126) - 7);
  return 0;
}

std::vector<std::byte> bytes_of(const Tensor& x) {
  std::vector<std::byte> bytes(x.size() * size_of(x.dtype()));
  x.read(bytes, x.dtype());
  return bytes;
}

}  // namespace

Tensor array(const Doubles& values, DType dtype) {
  return cast(Tensor::from(values, {std::ssize(values)}), dtype);
}

Tensor counting(const Shape& shape, DType dtype) {
  Doubles values(shape.size());
  std::iota(values.begin(), values.end(), 0.0);
  return cast(Tensor::from(values, shape), dtype);
}

Tensor noise(uint64_t seed, const Shape& shape, DType dtype) {
  return cast(random_normal(RandomKey(seed), shape), dtype);
}

AssertionResult near(const Tensor& got, const Tensor& want, double tolerance) {
  if (!got.defined() || got.shape() != want.shape()) {
    return AssertionFailure() << "got " << describe(got) << ", want " << describe(want);
  }
  const Doubles a = doubles(got);
  const Doubles b = doubles(want);
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    if (std::isfinite(b[i]) &&
        std::abs(a[i] - b[i]) <= tolerance * (1 + std::abs(b[i])) + last_place(got.dtype(), b[i])) {
      continue;
    }
    return AssertionFailure() << "element " << i << " of " << describe(got) << " is " << a[i]
                              << ", want " << b[i];
  }
  return AssertionSuccess();
}

AssertionResult identical(const Tensor& got, const Tensor& want) {
  if (describe(got) != describe(want)) {
    return AssertionFailure() << "got " << describe(got) << ", want " << describe(want);
  }
  if (bytes_of(got) == bytes_of(want)) return AssertionSuccess();
  return AssertionFailure() << "the bits differ; " << near(got, want, 0).message();
}

}  // namespace tabiya::testing
