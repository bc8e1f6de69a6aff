// The CPU's matmuls in integers: those of training, and those with packed weights.

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "tabiya/engine/backends/backend.h"
#include "tabiya/engine/backends/cpu/packed_weights.h"
#include "tabiya/engine/backends/cpu/staging.h"
#include "tabiya/engine/backends/integer_matmuls.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/ops/matmul.h"
#include "tabiya/engine/ops/reduce.h"
#include "tests/support/small_integer_matmuls.h"
#include "tests/support/tensors.h"

namespace tabiya {
namespace {

namespace simd = cpu::simd;
using testing::doubles;
using testing::identical;

enum class Route : uint8_t { kTraining, kPacked16, kPacked8 };

Tensor noise(uint64_t seed, const Shape& shape) { return testing::noise(seed, shape, DType::kF32); }
Tensor in_f64(const Tensor& x) { return cast(x, DType::kF64); }

Tensor multiply_packed(const Tensor& a, const Tensor& b, simd::WordType type) {
  const int64_t m = a.dim(0), k = a.dim(1), n = b.dim(1);
  const cpu::PackedWeights weights(reshape(b, {1, k, n}), 1, {}, type);
  const int64_t words = simd::words_in(k, type);
  const Tensor terms = Tensor::zeros({m, words}), scales = Tensor::empty({2, m});
  const simd::PackedRows rows = {type, terms.data(), 4 * words, cpu::elements<float>(scales),
                                 cpu::elements<float>(scales) + m};
  simd::quantize(cpu::tile_of(contiguous(a)).as<const float>(), rows);
  Tensor c = Tensor::empty({m, n});
  simd::run(
      simd::PackedMatmul{.a = rows, .b = weights.columns(), .c = cpu::tile_of(c).as<float>()});
  return c;
}

/// Each test runs with the CPU's dot product instructions, and without.
class IntegerMatmul : public ::testing::TestWithParam<std::tuple<Route, bool>> {
 protected:
  void SetUp() override {
    const bool wants_dot = std::get<bool>(GetParam());
    if (wants_dot && !had_dot_) GTEST_SKIP() << "the CPU has no integer dot products";
    simd::has_integer_dot() = wants_dot;
  }
  void TearDown() override { simd::has_integer_dot() = had_dot_; }

  static Route route() { return std::get<Route>(GetParam()); }
  /// The tolerance is a share of a result's root mean square.
  static double tolerance() { return route() == Route::kPacked8 ? 1.5e-2 : 1e-3; }

  static Tensor multiply(const Tensor& a, const Tensor& b) {
    if (route() == Route::kPacked16) return multiply_packed(a, b, simd::WordType::kInt16);
    if (route() == Route::kPacked8) return multiply_packed(a, b, simd::WordType::kInt8);
    const testing::SmallIntegerMatmuls any_size;
    const IntegerMatmuls integers;
    return matmul(a, b);
  }

  /// Each element's error, over what the lengths of its row and column predict for its size.
  static double relative_error(const Tensor& got, const Tensor& a, const Tensor& b) {
    const Tensor x = in_f64(a), y = in_f64(b);
    const Tensor error = in_f64(got) - matmul(x, y);
    const Tensor squares =
        matmul(reshape(sum(x * x, 1), {-1, 1}), reshape(mean(y * y, 0), {1, -1}));
    return std::sqrt(mean(error * error / squares).item<double>());
  }

 private:
  const Backend& cpu_ = backend_of(Device{});  // It applies TABIYA_MAX_ISA.
  const bool had_dot_ = simd::has_integer_dot();
};

INSTANTIATE_TEST_SUITE_P(Cpu, IntegerMatmul,
                         ::testing::Values(std::tuple(Route::kTraining, false),
                                           std::tuple(Route::kTraining, true),
                                           std::tuple(Route::kPacked16, false),
                                           std::tuple(Route::kPacked16, true),
                                           std::tuple(Route::kPacked8, true)));

TEST_P(IntegerMatmul, IsCloseAtTheEdgesOfTilesAndBlocksInEveryLayout) {
  const std::vector<std::array<int64_t, 3>> sizes = {
      {2, 2, 3},     {7, 5, 19},    {8, 33, 64},   {13, 64, 81}, {31, 130, 8},
      {101, 67, 48}, {5, 513, 300}, {9, 1100, 17}, {3, 6, 4200}, {200, 16, 33}};
  for (const auto& [m, k, n] : sizes) {
    for (int layout = 0; layout < 4; ++layout) {
      const Tensor a = (layout & 1) != 0 ? transpose(noise(1, {k, m})) : noise(1, {m, k});
      const Tensor b = (layout & 2) != 0 ? transpose(noise(2, {n, k})) : noise(2, {k, n});
      const double error = relative_error(multiply(a, b), a, b);
      EXPECT_LT(error, tolerance()) << m << " " << k << " " << n << " " << layout;
      EXPECT_GT(error, 1e-6) << "it ran in f32";
    }
  }
}

TEST_P(IntegerMatmul, KeepsAnOutlierFromTheOtherRowsAndColumns) {
  Tensor a = noise(1, {20, 96}), b = noise(2, {96, 40});
  a.mutable_values<float>()[3 * 96 + 5] = -1e9F;
  b.mutable_values<float>()[7 * 40 + 11] = 1e7F;
  for (float& x : a.mutable_values<float>().subspan(96, 96)) x *= 1e-12F;
  EXPECT_LT(relative_error(multiply(a, b), a, b), tolerance());
}

TEST_P(IntegerMatmul, GivesExactZerosForARowOrAColumnOfZeros) {
  Tensor a = noise(1, {9, 70}), b = noise(2, {70, 20});
  for (int64_t k = 0; k < 70; ++k)
    a.mutable_values<float>()[k] = b.mutable_values<float>()[20 * k] = 0;
  const std::vector<double> c = doubles(multiply(a, b));
  for (size_t i = 0; i < c.size(); ++i) EXPECT_EQ(c[i] == 0, i < 20 || i % 20 == 0) << i;
}

TEST_P(IntegerMatmul, DoesNotOverflowOnTheLargestSums) {
  for (const int64_t k : {2, 3, 4, 16, 63, 64, 511, 512, 513, 4096}) {
    for (const double left : {3.0, -3.0}) {
      for (const double right : {5.0, -5.0}) {
        const double want = left * right * static_cast<double>(k);
        for (const double got :
             doubles(multiply(Tensor::full({2, k}, left), Tensor::full({k, 2}, right))))
          EXPECT_NEAR(got, want, 2e-3 * std::abs(want)) << k;
      }
    }
  }
}

TEST_P(IntegerMatmul, PassesOnANanOrAnInfinity) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  for (const float bad : {kInfinity, -kInfinity, kNan, -kNan}) {
    for (const int64_t term : {0, 70, 600}) {
      Tensor a = noise(1, {9, 601}), b = noise(2, {601, 21});
      a.mutable_values<float>()[2 * 601 + term] = b.mutable_values<float>()[term * 21 + 20] = bad;
      const auto by_columns = [](const Tensor& x) { return transpose(contiguous(transpose(x))); };
      for (const Tensor& product : {multiply(a, b), multiply(by_columns(a), by_columns(b))}) {
        const std::vector<double> c = doubles(product);
        for (size_t i = 0; i < c.size(); ++i)
          ASSERT_EQ(!std::isfinite(c[i]), i / 21 == 2 || i % 21 == 20) << bad << " " << i;
      }
    }
  }
}

TEST_P(IntegerMatmul, GivesTheSameBitsOnAnyNumberOfThreads) {
  const Tensor a = noise(1, {150, 600}), b = noise(2, {600, 200});
  const auto on = [&](int count) {
    const testing::ScopedThreads threads(count);
    return multiply(a, b);
  };
  EXPECT_TRUE(identical(on(1), on(3)));
}

TEST(IntegerMatmuls, ApplyTheScaleBiasAndActivationAndCanAdd) {
  const auto results = [](bool is_enabled) {
    const IntegerMatmuls integers(is_enabled);
    const Tensor out = Tensor::empty({100, 70}), derivative = Tensor::empty({100, 70});
    kernel::Matmul call = {.a = noise(1, {100, 600}),
                           .b = noise(2, {600, 70}),
                           .scale = 0.04,
                           .bias = noise(3, {70}),
                           .activation = Activation::kMish,
                           .out = {out},
                           .derivative = derivative};
    backend_of(out).run(call);
    backend_of(out).run(
        kernel::Matmul{.a = call.a, .b = call.b, .scale = 0.04, .out = {out, Write::kAdd}});
    return concat({out, derivative}, 0);
  };
  EXPECT_TRUE(testing::near(results(true), results(false), 6e-3));
  EXPECT_FALSE(identical(results(true), results(false)));
  EXPECT_FALSE(IntegerMatmuls::are_enabled());
}

Tensor in_bf16(const Tensor& x) { return cast(x, DType::kBF16); }

TEST(IntegerMatmuls, GiveTheSameBitsForBf16OperandsAsForTheirValuesInF32) {
  const testing::SmallIntegerMatmuls any_size;
  const IntegerMatmuls integers;
  const auto product = [](const Tensor& a, const Tensor& b) {
    Tensor out = Tensor::empty({a.dim(0), b.dim(1)});
    backend_of(out).run(kernel::Matmul{.a = a, .b = b, .out = {out}});
    return out;
  };
  const std::vector<std::array<int64_t, 3>> sizes = {
      {2, 2, 3},     {7, 5, 19},    {8, 33, 64},   {13, 64, 81}, {31, 130, 8},
      {101, 67, 48}, {5, 513, 300}, {9, 1100, 17}, {3, 6, 4200}, {200, 32, 33}};
  for (const auto& [m, k, n] : sizes) {
    for (int layout = 0; layout < 4; ++layout) {
      const auto operand = [](uint64_t seed, int64_t rows, int64_t cols, bool flips, DType dtype) {
        const Tensor x =
            cast(in_bf16(noise(seed, flips ? Shape{cols, rows} : Shape{rows, cols})), dtype);
        return flips ? transpose(x) : x;
      };
      const auto with = [&, m = m, k = k, n = n](DType a, DType b) {
        return product(operand(1, m, k, (layout & 1) != 0, a),
                       operand(2, k, n, (layout & 2) != 0, b));
      };
      const Tensor want = with(DType::kF32, DType::kF32);
      SCOPED_TRACE(::testing::Message() << m << " " << k << " " << n << " " << layout);
      EXPECT_TRUE(identical(with(DType::kBF16, DType::kBF16), want));
      EXPECT_TRUE(identical(with(DType::kBF16, DType::kF32), want));
    }
  }
}

TEST(IntegerMatmuls, ScaleEachRowOfAnActivatedResultInBf16) {
  const IntegerMatmuls integers;
  Tensor a = noise(1, {200, 64});
  for (int64_t i = 0; i < a.size(); ++i)
    a.mutable_values<float>()[i] *= static_cast<float>(1 + i / 64 % 7);
  const auto result = [&](DType dtype) {
    const Tensor out = Tensor::empty({200, 70}, dtype);
    backend_of(out).run(kernel::Matmul{.a = cast(in_bf16(a), dtype),
                                       .b = noise(2, {64, 70}),
                                       .activation = Activation::kRelu,
                                       .out = {out}});
    return in_bf16(out);
  };
  EXPECT_TRUE(identical(result(DType::kBF16), result(DType::kF32)));
}

TEST(IntegerMatmuls, AddToAResultInBf16WithOneRounding) {
  const testing::SmallIntegerMatmuls any_size;
  const IntegerMatmuls integers;
  for (const int64_t k : {0, 1, 64, 1100}) {
    const auto sum = [&](DType dtype) {
      const Tensor out = cast(in_bf16(noise(3, {20, 70})), dtype);
      backend_of(out).run(kernel::Matmul{
          .a = in_bf16(noise(1, {20, k})), .b = noise(2, {k, 70}), .out = {out, Write::kAdd}});
      return in_bf16(out);
    };
    EXPECT_TRUE(identical(sum(DType::kBF16), sum(DType::kF32))) << k;
  }
}

TEST(IntegerMatmuls, PassOnANanOrAnInfinityInBf16) {
  const IntegerMatmuls integers;
  for (const float bad : {-std::numeric_limits<float>::infinity(), std::nanf("")}) {
    for (const int64_t term : {0, 71, 600}) {
      Tensor a = noise(1, {9, 601}), b = noise(2, {601, 85});
      a.mutable_values<float>()[2 * 601 + term] = b.mutable_values<float>()[term * 85 + 20] = bad;
      const auto by_columns = [](const Tensor& x) { return transpose(contiguous(transpose(x))); };
      for (const Tensor& product : {matmul(in_bf16(a), in_bf16(b)),
                                    matmul(by_columns(in_bf16(a)), by_columns(in_bf16(b)))}) {
        const std::vector<double> c = doubles(product);
        for (size_t i = 0; i < c.size(); ++i)
          ASSERT_EQ(!std::isfinite(c[i]), i / 85 == 2 || i % 85 == 20) << bad << " " << i;
      }
    }
  }
}

}  // namespace
}  // namespace tabiya
