// What only the emulator can show of the CUDA backend: its calls, and how it meets refusals and
// other architectures.

#include <gmock/gmock.h>

#include <cmath>
#include <stdexcept>
#include <vector>

#include "tabiya/engine/backends/backend.h"
#include "tabiya/engine/backends/cuda/variants.h"
#include "tabiya/engine/backends/fallbacks.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/transfer.h"
#include "tabiya/engine/tensor/random.h"
#include "tabiya/engine/tensor/views.h"
#include "tests/engine/backends/gpu_calls.h"
#include "tests/support/gpu.h"
#include "tests/support/tensors.h"

namespace tabiya::testing {
namespace {

using enum DType;
using ::testing::Each;
using ::testing::Pair;

TEST(StandInCounts, AWarmProductIsOneCallAndNothingWaits) {
  Descent descent{stand_in_gpu(), kBF16};
  descent.multiply();
  const StandInState start = stand_in_state();
  descent.update(false);
  const StandInState before = stand_in_state();
  descent.multiply();
  const StandInState after = stand_in_state();
  EXPECT_EQ(after.products, before.products + 1);
  EXPECT_EQ(after.launches, before.launches) << "the weight was rounded again";
  EXPECT_EQ(after.plans, before.plans);
  EXPECT_EQ(after.stream_waits, start.stream_waits);
}

TEST(StandInCounts, AProductIsSlowOnlyIfEveryAlgorithmIsRefused) {
  const Device device = stand_in_gpu();
  // Plans outlive the test, so no other has these sizes.
  const auto slow_products = [&](int64_t refusals, int64_t k) {
    const Tensor a = Tensor::full({32, k}, 1, kF32, device);
    const Tensor out = Tensor::empty({32, 32}, kF32, device);
    const Fallbacks before = fallbacks_of(device);
    stand_in_state().refusals = refusals;
    backend_of(a).run(kernel::Matmul{.a = a, .b = views::transpose(a), .out = {out}});
    stand_in_state().refusals = 0;
    EXPECT_THAT(out.to_vector<double>(), Each(k));
    const Fallbacks after = fallbacks_of(device);
    return std::pair(after.matmuls - before.matmuls, after.large_matmuls - before.large_matmuls);
  };
  EXPECT_THAT(slow_products(7, 1001), Pair(0, 0));
  EXPECT_THAT(slow_products(8, 1002), Pair(1, 0));
  EXPECT_THAT(slow_products(8, 65'537), Pair(1, 1));
  EXPECT_THAT(slow_products(8, 0), Pair(0, 0));
}

TEST(StandInCounts, AResidualThatMustBeCopiedIsCountedAndKeepsTheBiasEpilogue) {
  // The emulator's algorithms for f16 work only in place.
  const Device device = stand_in_gpu();
  const auto full = [&](const Shape& shape, double x) {
    return Tensor::full(shape, x, kF16, device);
  };
  const Shape shape = {1024, 1024};
  const kernel::Matmul matmul{.a = full({1024, 8}, 1),
                              .b = full({8, 1024}, 1),
                              .bias = Tensor::full({1024}, 2, kF32, device),
                              .out = {Tensor::empty(shape, kF16, device)},
                              .residual = full(shape, 4)};
  const int64_t slow_before = fallbacks_of(device).matmuls;
  wait_for(device);
  const int64_t launches_before = stand_in_state().launches;
  backend_of(device).run(matmul);
  EXPECT_EQ(stand_in_state().launches, launches_before + 2) << "rounding the bias, and one copy";
  EXPECT_EQ(fallbacks_of(device).matmuls, slow_before + 1);
  EXPECT_THAT(matmul.out.tensor.to_vector<float>(), Each(14));
}

TEST(StandInCounts, AConvolutionThatCudnnRefusesIsCountedAndStillRight) {
  const Device device = stand_in_gpu();
  const Tensor x = Tensor::full({1, 1, 1, 24}, 1, kF32, device);
  const Tensor weights = Tensor::full({1, 1, 24, 24}, 2, kF32, device);
  const Fallbacks before = fallbacks_of(device);
  constexpr int kSublibraryUnavailable = 3009;
  stand_in_state().cudnn_status = kSublibraryUnavailable;
  EXPECT_THAT(convolve(x, weights, x)[0].to_vector<float>(), Each(48));
  stand_in_state().cudnn_status = 0;
  EXPECT_EQ(fallbacks_of(device).convolutions, before.convolutions + 3);
  EXPECT_THAT(fallbacks_of(device).convolution_cause, ::testing::HasSubstr("cuDNN answered"));
}

TEST(StandInCounts, AStrictConvolutionKeepsOffTheTensorCores) {
  const Device device = stand_in_gpu();
  const Tensor x = Tensor::full({1, 1, 1, 8}, 1, kF32, device);
  for (const bool strict : {true, false}) {
    set_strict_f32(device, strict);
    convolve(x, Tensor::full({1, 1, 8, 8}, 1, kF32, device), x);
    EXPECT_EQ(stand_in_state().used_tensor_cores, !strict);
  }
}

TEST(StandInCounts, ATreeOfManyTensorsComesDownWithOneWait) {
  const std::vector<Tensor> tree(100, Tensor::zeros({1000}, kF32, stand_in_gpu()));
  const StandInState before = stand_in_state();
  to_device(tree, Device{});
  EXPECT_EQ(stand_in_state().stream_waits, before.stream_waits);
  EXPECT_EQ(stand_in_state().event_waits, before.event_waits + 1);
}

TEST(Variants, AreReadByNameAndAnUnknownNameIsRefused) {
  using cuda::Switch;
  const auto variants = cuda::Variants::parse("attention=plain,matmul=cublaslt3");
  EXPECT_TRUE(variants.is_plain(Switch::kAttention));
  EXPECT_EQ(variants[Switch::kMatmul], 3);
  EXPECT_EQ(variants[Switch::kVectors], cuda::Variants()[Switch::kVectors]);
  EXPECT_TRUE(throws<Error>([] { cuda::Variants::parse("gemm=plain"); }, "one of matmul, "));
  EXPECT_TRUE(throws<Error>([] { cuda::Variants::parse("vectors"); }, "one of plain, packed"));
}

TEST(StandInCounts, AFullPoolIsTrimmedUnlessTheWholeGpuIsTooSmall) {
  const auto take = [](int64_t bytes) { return Tensor::empty({bytes}, kU8, stand_in_gpu()); };
  StandInState& state = stand_in_state();
  const StandInState before = state;
  EXPECT_THROW(take(state.total_bytes + 1), OutOfDeviceMemory);
  EXPECT_EQ(state.trims, before.trims);

  state.stranded_bytes = state.total_bytes;
  const Tensor held = take(1000);
  EXPECT_EQ(state.stream_waits, before.stream_waits + 1);
  EXPECT_EQ(state.trims, before.trims + 1);

  EXPECT_THROW(take(state.total_bytes), OutOfDeviceMemory);
  EXPECT_EQ(state.trims, before.trims + 3);
}

TEST(StandInCounts, AttentionOverABoardIsOneLaunchEachWay) {
  const Tensor q = Tensor::zeros({1, 64, 1, 16}, kBF16, stand_in_gpu());
  const Tensor bias = Tensor::zeros({1, 1, 64, 64}, kBF16, stand_in_gpu());
  wait_for(stand_in_gpu());
  const StandInState before = stand_in_state();
  attend(q, q, q, bias, q);
  EXPECT_EQ(stand_in_state().launches, before.launches + 2);
  EXPECT_EQ(stand_in_state().products, before.products);
  attend(misaligned(q), q, q, bias, q);
  EXPECT_EQ(stand_in_state().products, before.products + 6);
}

/// Sums the columns of an f16 matrix of small integers on the GPU, and compares every sum.
void expect_exact_column_sums(Device device, int64_t rows, int64_t columns) {
  std::vector<float> values(rows * columns);
  std::vector<float> want(columns);
  RandomStream draws(RandomKey(2));
  for (size_t i = 0; i < values.size(); ++i)
    want[i % columns] += values[i] = static_cast<float>(draws.below(8));
  const Tensor x = to_device(views::copy(Tensor::from(values, {rows, columns}), kF16), device);
  const Tensor sums = Tensor::empty({columns}, kF32, device);
  backend_of(x).run(kernel::BiasBackward{.dy = x, .dbias = {sums}});
  EXPECT_EQ(sums.to_vector<float>(), want) << describe(device);
}

TEST(StandInArchitectures, AColumnKernelsBlocksAllFitAtOnce) {
  for (const int architecture : {75, 86, 90}) {
    expect_exact_column_sums(new_stand_in_gpu(architecture, 2), 1001, 64);
    EXPECT_EQ(stand_in_state().last_waves, 1) << architecture;
  }
}

TEST(StandInArchitectures, SixHundredBlocksShareASumInThreeLevels) {
  // The second level has 25 sums, so one of its blocks has no other to wait for.
  const Device device = new_stand_in_gpu(90, 200);
  for (int order = 0; order < 2; ++order) expect_exact_column_sums(device, 154'000, 3);
}

TEST(StandInArchitectures, Sm75FusesAttentionOnlyInF16) {
  const Device device = new_stand_in_gpu(75, 1);
  for (const DType dtype : {kF16, kBF16, kF32}) {
    const Tensor ones = Tensor::full({1, 64, 1, 64}, 1, dtype, device);
    const int64_t before = stand_in_state().products;
    const Tensor out =
        attend(ones, ones, ones, ones.view({1, 1, 64, 64}, {4096, 4096, 64, 1}, 0), ones)[0];
    EXPECT_THAT(out.to_vector<float>(), Each(1.0F)) << name_of(dtype);
    EXPECT_EQ(stand_in_state().products == before, dtype == kF16) << name_of(dtype);
  }
}

TEST(StandInArchitectures, Sm120GetsNoBatchOfInterleavedFactors) {
  for (const auto& [architecture, calls] : {std::pair{90, 1}, {120, 3}}) {
    const Device device = new_stand_in_gpu(architecture, 1);
    const Tensor by_head = views::transpose(Tensor::full({4, 3, 8}, 1, kF32, device), 0, 1);
    const Tensor out = Tensor::empty({3, 4, 4}, kF32, device);
    const int64_t before = stand_in_state().products;
    backend_of(out).run(kernel::Matmul{.a = by_head, .b = views::transpose(by_head), .out = {out}});
    EXPECT_EQ(stand_in_state().products, before + calls) << architecture;
    EXPECT_THAT(out.to_vector<float>(), Each(8));
  }
}

TEST(StandInArchitectures, ConvolutionEnginesWithKnownFaultsArePassedOver) {
  StandInState& state = stand_in_state();
  const auto is_taken = [&](int architecture, int version, int engine) {
    const Tensor x = Tensor::full({1, 1, 1, 8}, 1, kF16, new_stand_in_gpu(architecture, 1));
    const Tensor y = views::empty_like(x);
    std::swap(state.cudnn_version, version);
    std::swap(state.tensor_core_engine, engine);
    backend_of(x).run(kernel::Convolution{
        .x = x, .weights = Tensor::full({1, 1, 8, 8}, 1, kF32, x.device()), .y = y});
    state.cudnn_version = version;
    state.tensor_core_engine = engine;
    EXPECT_THAT(y.to_vector<float>(), Each(8));
    return state.used_tensor_cores;
  };
  EXPECT_FALSE(is_taken(120, 91'900, 58));
  EXPECT_FALSE(is_taken(120, 91'900, 63));
  EXPECT_TRUE(is_taken(90, 91'900, 58));
  EXPECT_FALSE(is_taken(86, 92'301, 5));
  EXPECT_TRUE(is_taken(86, 92'400, 5));
}

/// Each test has a GPU of its own, and so an empty pool of pinned blocks.
class StandInPinning : public ::testing::Test {
 protected:
  static constexpr int64_t kSmall = 64 << 10;
  static constexpr int64_t kLarge = 256 << 10;

  Tensor for_upload(int64_t bytes, uint8_t value) const {
    const TensorsForUpload pinned(device);
    return Tensor::from(std::vector<uint8_t>(bytes, value), {bytes});
  }
  int64_t pinned_bytes() const { return stand_in_state().registered_bytes - before_; }

  Device device = new_stand_in_gpu(90, 1);

 private:
  int64_t before_ = stand_in_state().registered_bytes;
};

TEST_F(StandInPinning, ASizeThatFallsOutOfUseIsFreedAfterItsUpload) {
  const Tensor uploaded = to_device(for_upload(kLarge, 7), device);
  for_upload(kSmall, 0);
  EXPECT_EQ(pinned_bytes(), kLarge + kSmall);
  for (int i = 0; i < 300; ++i) for_upload(kSmall, 0);
  EXPECT_EQ(pinned_bytes(), kSmall);
  EXPECT_THAT(uploaded.to_vector<uint8_t>(), Each(7));
}

TEST_F(StandInPinning, ARefusedBlockIsUploadedThroughTheRing) {
  stand_in_state().refuses_to_pin = true;
  const Tensor first = to_device(for_upload(kLarge, 1), device);
  const Tensor host = for_upload(kLarge, 2);
  stand_in_state().refuses_to_pin = false;
  const Tensor second = to_device(host, device);
  EXPECT_EQ(pinned_bytes(), 0);
  EXPECT_NE(stand_in_state().last_upload, host.data());
  EXPECT_THAT(first.to_vector<uint8_t>(), Each(1));
  EXPECT_THAT(second.to_vector<uint8_t>(), Each(2));
}

TEST(StandInDeathTest, TheHostCannotReadItsMemory) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const Tensor x = Tensor::zeros({1}, kU8, stand_in_gpu());
  EXPECT_DEATH(static_cast<void>(*reinterpret_cast<const volatile char*>(x.data()) + 0), "");
}

}  // namespace
}  // namespace tabiya::testing
