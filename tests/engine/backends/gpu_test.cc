// What the CUDA backend promises beside the kernels' results.

#include "tests/support/gpu.h"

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
#include "tests/support/tensors.h"

namespace tabiya::testing {
namespace {

using enum DType;
using ::testing::Each;
using ::testing::Pair;

/// The parameter says whether the GPU is real or the emulator.
class Gpu : public ::testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    if (GetParam()) {
      SKIP_WITHOUT_GPU();
    }
    device = GetParam() ? Device{Device::Kind::kCuda} : stand_in_gpu();
  }

  Tensor noise(const Shape& shape, DType dtype) {
    std::vector<float> values(shape.size());
    for (float& value : values) value = 2 * static_cast<float>(draws_.uniform()) - 1;
    return views::copy(Tensor::from(values, shape, device), dtype);
  }

  /// A tensor of -1, 0 and 1, so that sums are exact in any order. It is drawn on the device.
  Tensor signs(const Shape& shape, DType dtype) {
    const auto bits = [&] {
      const Tensor mask = Tensor::empty(shape, kU8, device);
      backend_of(mask).run(
          kernel::DropoutMask{.probability = 0.5F, .seed = 1, .stream = masks_++, .mask = mask});
      return views::copy(mask, dtype);
    };
    return bits() - bits();
  }

  /// Runs a matmul of signs with a dense result, and compares its ends and a sample of the rest.
  void expect_exact(const kernel::Matmul& product) {
    constexpr int kSamples = 200;
    const auto values_of = [](const Tensor& x) { return x.to_vector<float>(); };
    const std::vector<float> a = values_of(product.a);
    const std::vector<float> b = values_of(product.b);
    const std::vector<float> start = values_of(product.out.tensor);
    const int64_t k = product.a.dim(1);
    const int64_t n = product.b.dim(1);
    const auto bias = product.bias.defined() ? values_of(product.bias) : std::vector<float>(n);
    backend_of(device).run(product);
    const std::vector<float> got = values_of(product.out.tensor);

    std::vector<size_t> places = {0, got.size() - 1};
    for (int i = 0; i < kSamples; ++i) places.push_back(draws_.below(got.size()));
    for (const size_t at : places) {
      float want = bias[at % n] + (product.out.mode == Write::kAdd ? start[at] : 0);
      for (int64_t i = 0; i < k; ++i) want += a[at / n * k + i] * b[i * n + at % n];
      ASSERT_EQ(got[at], want) << product.a.dim(0) << " x " << k << " x " << n << ", at " << at;
    }
  }

  /// The squares of a batch of 2,048, or few enough for the emulator to be quick.
  int64_t training_rows() const { return is_stand_in(device) ? 128 : 131'072; }

  Device device;

 private:
  RandomStream draws_{RandomKey(1)};
  uint64_t masks_ = 0;
};

INSTANTIATE_TEST_SUITE_P(StandIn, Gpu, ::testing::Values(false));
INSTANTIATE_TEST_SUITE_P(Cuda, Gpu, ::testing::Values(true));

/// A copy of x that is one element off a vector's alignment, which the fused kernels do not take.
Tensor misaligned(const Tensor& x) {
  Tensor copy =
      Tensor::empty({x.size() + 1}, x.dtype(), x.device()).view(x.shape(), x.strides(), 1);
  backend_of(x).run(kernel::Copy{x, {copy}});
  return copy;
}

/// The output, the weights, and the gradients of q, k, v and the bias.
std::vector<Tensor> attend(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& bias,
                           const Tensor& dout) {
  using views::empty_like;
  std::vector<Tensor> all = {empty_like(q), empty_like(bias), empty_like(q),
                             empty_like(q), empty_like(q),    empty_like(bias)};
  backend_of(q).run(kernel::Attention{q, k, v, bias, 0.25, all[0], all[1]});
  backend_of(q).run(kernel::AttentionBackward{
      q, k, v, all[1], 0.25, dout, {all[2]}, {all[3]}, {all[4]}, {all[5]}});
  return all;
}

TEST_P(Gpu, FusedAttentionAgreesWithTheGeneralPath) {
  for (const DType dtype : {kF16, kBF16, kF32}) {
    for (const int64_t depth : {16, 32, 64}) {
      const Shape shape = {2, 64, 3, depth};
      const Tensor q = noise(shape, dtype);
      const Tensor k = noise(shape, dtype);
      const Tensor v = noise(shape, dtype);
      const Tensor dout = noise(shape, dtype);
      const Tensor bias = noise({2, 3, 64, 64}, dtype);
      const std::vector<Tensor> fused = attend(q, k, v, bias, dout);
      const std::vector<Tensor> general = attend(misaligned(q), k, v, bias, dout);
      for (size_t i = 0; i < fused.size(); ++i) {
        const auto got = fused[i].to_vector<double>();
        const auto want = general[i].to_vector<double>();
        double error = 0, size = 0;
        for (size_t j = 0; j < want.size(); ++j) {
          error += (got[j] - want[j]) * (got[j] - want[j]);
          size += want[j] * want[j];
        }
        // Both round at the same points, so they differ only where a value lies near a tie.
        // TF32 has f16's precision, but there the general path rounds at other points.
        EXPECT_LT(std::sqrt(error / size), dtype == kF16   ? 0x1p-11
                                           : dtype == kF32 ? 0x1p-10
                                                           : 0x1p-8)
            << name_of(dtype) << ", depth " << depth << ", result " << i;
      }
    }
  }
}

TEST_P(Gpu, StrictF32KeepsTheBitsThatTf32Drops) {
  const Tensor a = Tensor::full({256, 256}, 1 + 0x1p-13, kF32, device);
  const Tensor b = Tensor::full({256, 256}, 1, kF32, device);
  const auto product = [&](bool strict) {
    set_strict_f32(device, strict);
    const Tensor out = views::empty_like(a);
    backend_of(a).run(kernel::Matmul{.a = a, .b = b, .out = {out}});
    return out.to_vector<double>();
  };
  EXPECT_THAT(product(true), Each(256 + 0x1p-5));
  // TF32 came with bf16, in sm_80.
  EXPECT_THAT(product(false), Each(multiplies_natively(device, kBF16) ? 256 : 256 + 0x1p-5));
}

TEST_P(Gpu, MultipliesMoreMatricesThanOneCallTakes) {
  const Tensor a = noise({70'000, 1, 1}, kF64);
  const Tensor out = views::empty_like(a);
  backend_of(a).run(kernel::Matmul{.a = a, .b = a, .out = {out}});
  std::vector<double> want = a.to_vector<double>();
  for (double& value : want) value *= value;
  EXPECT_TRUE(out.to_vector<double>() == want);
}

TEST_P(Gpu, AddsABiasToOneRowOrOneColumn) {
  for (const auto& [m, n] : {std::pair{1, 8}, {8, 1}, {1, 1}}) {
    const Tensor out = Tensor::empty({m, n}, kF32, device);
    backend_of(out).run(kernel::Matmul{.a = Tensor::full({m, 8}, 1, kF32, device),
                                       .b = Tensor::full({8, n}, 2, kF32, device),
                                       .bias = Tensor::full({n}, 3, kF32, device),
                                       .out = {out}});
    EXPECT_THAT(out.to_vector<float>(), Each(19));
  }
}

TEST_P(Gpu, ALayersProductsAreExactAndNeverSlow) {
  using views::transpose;
  set_strict_f32(device, false);
  const int64_t rows = training_rows();
  const int64_t slow_before = fallbacks_of(device).total();
  for (const DType dtype : {kBF16, kF32}) {
    if (!multiplies_natively(device, dtype)) continue;
    SCOPED_TRACE(name_of(dtype));
    const auto data = [&](int64_t width) { return signs({rows, width}, dtype); };
    const Tensor weight = signs({256, 256}, kF32);
    expect_exact({.a = data(256), .b = weight, .bias = signs({256}, kF32), .out = {data(256)}});
    expect_exact({.a = data(256), .b = transpose(weight), .out = {data(256), Write::kAdd}});
    for (const int64_t width : {256, 64}) {
      expect_exact({.a = transpose(data(width)),
                    .b = data(width),
                    .out = {signs({width, width}, kF32), Write::kAdd}});
    }
  }
  EXPECT_EQ(fallbacks_of(device).total(), slow_before);
}

/// Returns y, dx and the weights' gradient. As in training, the last is added to what is there:
/// a copy of the weights.
std::vector<Tensor> convolve(const Tensor& x, const Tensor& weights, const Tensor& dz) {
  std::vector<Tensor> all = {views::empty_like(dz), views::empty_like(x),
                             views::copy(weights, kF32)};
  backend_of(x).run(kernel::Convolution{.x = x, .weights = weights, .y = all[0]});
  backend_of(x).run(kernel::ConvolutionBackward{x, weights, dz, {all[1]}, {all[2], Write::kAdd}});
  return all;
}

// Only sizes like these reach the kernels for the tensor cores.
TEST_P(Gpu, ATowersConvolutionsAreExactAndNeverSlow) {
  set_strict_f32(device, false);
  const int64_t images = is_stand_in(device) ? 1 : 1024;
  const int64_t fallbacks = fallbacks_of(device).total();
  for (const int64_t in : {112, 128}) {
    const Tensor x = signs({images, 8, 8, in}, kF32), weights = signs({3, 3, in, 128}, kF32);
    const Tensor dz = signs({images, 8, 8, 128}, kF32);
    // The CPU's f64 convolution takes plain sums, and these are all whole numbers.
    const auto on_host = [](const Tensor& t) { return views::copy(to_device(t, {}), kF64); };
    const std::vector<Tensor> want = convolve(on_host(x), on_host(weights), on_host(dz));
    for (const DType dtype : {kBF16, kF32}) {
      if (!multiplies_natively(device, dtype)) continue;
      const std::vector<Tensor> got =
          convolve(views::copy(x, dtype), weights, views::copy(dz, dtype));
      // The weights' gradient is rounded to the data's type before it is added.
      const Tensor start = to_device(weights, {});
      const Tensor dweights = views::copy(views::copy(want[2] - start, dtype), kF32) + start;
      const Tensor rounded[] = {views::copy(want[0], dtype), views::copy(want[1], dtype), dweights};
      for (size_t i = 0; i < got.size(); ++i) {
        EXPECT_TRUE(got[i].to_vector<float>() == rounded[i].to_vector<float>())
            << in << " channels in " << name_of(dtype) << ", result " << i;
      }
    }
  }
  EXPECT_EQ(fallbacks_of(device).total(), fallbacks) << fallbacks_of(device).convolution_cause;
}

TEST_P(Gpu, AMisalignedBiasIsAddedWithoutTheEpilogue) {
  const int64_t fallbacks = fallbacks_of(device).total();
  expect_exact({.a = signs({64, 64}, kF32),
                .b = signs({64, 64}, kF32),
                .bias = misaligned(signs({64}, kF32)),
                .out = {signs({64, 64}, kF32)}});
  EXPECT_EQ(fallbacks_of(device).total(), fallbacks);
}

TEST_P(Gpu, ATreeComesToTheHostWhole) {
  // These fill more pinned segments than are used at once, and some span two.
  std::vector<Tensor> tree;
  for (const int64_t size : {3, 0, 5'000'001, 70'000, 9'000'000, 1}) {
    tree.push_back(random_uniform(RandomKey(size), {size}));
  }
  tree.push_back(views::transpose(random_uniform(RandomKey(1), {5, 7})));
  std::vector<Tensor> there = to_device(tree, device);
  there.back() = views::transpose(to_device(views::transpose(tree.back()), device));
  const std::vector<Tensor> back = to_device(there, Device{});
  for (size_t i = 0; i < tree.size(); ++i) {
    EXPECT_EQ(back[i].device(), Device{});
    EXPECT_EQ(back[i].shape(), tree[i].shape());
    EXPECT_TRUE(back[i].to_vector<float>() == tree[i].to_vector<float>()) << i;
  }
}

TEST_P(Gpu, ASumThatIsSplitRepeatsBitForBit) {
  // A small result with a long sum is what cuBLASLt splits between blocks.
  for (const DType dtype : {kBF16, kF32}) {
    const Tensor x = noise({training_rows(), 64}, dtype);
    const auto product = [&] {
      const Tensor out = Tensor::zeros({64, 64}, kF32, device);
      backend_of(x).run(
          kernel::Matmul{.a = views::transpose(x), .b = x, .out = {out, Write::kAdd}});
      return out.to_vector<float>();
    };
    const std::vector<float> first = product();
    for (int i = 0; i < 8; ++i) EXPECT_TRUE(product() == first) << name_of(dtype);
  }
}

TEST_P(Gpu, ASumThatIsSplitKeepsItsLastTerms) {
  // At these lengths cuBLASLt's own choice is reported to lose 8 terms, on sm_90 or sm_100.
  const int64_t slow_before = fallbacks_of(device).total();
  for (const DType dtype : {kF16, kBF16}) {
    if (!multiplies_natively(device, dtype)) continue;
    for (const int64_t k : {8'648, 11'528, 57'608}) {
      const Tensor out = Tensor::empty({8, 8}, kF32, device);
      backend_of(out).run(kernel::Matmul{.a = Tensor::full({8, k}, 1, dtype, device),
                                         .b = Tensor::full({k, 8}, 1, dtype, device),
                                         .out = {out}});
      EXPECT_THAT(out.to_vector<double>(), Each(k)) << name_of(dtype);
    }
  }
  EXPECT_EQ(fallbacks_of(device).total(), slow_before);
}

TEST_P(Gpu, UploadsSurviveTheReuseOfTheirBuffers) {
  // Twice round the ring, in pieces that go by either stream and that span its segments.
  std::vector<Tensor> tensors;
  int32_t next = 0;
  for (int round = 0; round < 12; ++round) {
    for (const int64_t size : {3, 20'000, 2'900'000}) {
      std::vector<int32_t> values(size, next++);
      values.back() = -next;
      tensors.push_back(Tensor::from(values, {size}, device));
    }
  }
  for (int32_t i = 0; i < next; ++i) {
    std::vector<int32_t> want(tensors[i].size(), i);
    want.back() = -(i + 1);
    EXPECT_TRUE(tensors[i].to_vector<int32_t>() == want) << i;
  }
}

TEST_P(Gpu, PinnedTensorsAreUploadedInPlaceAndMayBeDroppedAtOnce) {
  constexpr int64_t kSize = 40'000;
  std::vector<Tensor> tensors;
  int64_t registered = 0;
  for (int32_t i = 0; i < 6; ++i) {
    const TensorsForUpload pinned(device);
    const Tensor host = Tensor::from(std::vector<int32_t>(kSize, i), {kSize});
    const Tensor half = views::slice(host, 0, kSize / 2, kSize);
    tensors.push_back(to_device(half, device));
    if (!is_stand_in(device)) continue;
    EXPECT_EQ(stand_in_state().last_upload, half.data());
    if (i == 0) registered = stand_in_state().registered_bytes;
    EXPECT_EQ(stand_in_state().registered_bytes, registered) << "the block is used again";
  }
  for (int32_t i = 0; i < 6; ++i)
    EXPECT_TRUE(tensors[i].to_vector<int32_t>() == std::vector<int32_t>(kSize / 2, i)) << i;
}

TEST_P(Gpu, ALaterDownloadHoldsTheValuesOfItsMoment) {
  Backend& backend = backend_of(device);
  const Tensor x = Tensor::full({2, 3}, 1, kF32, device);
  backend.download_later(x);  // Dropped unread.
  backend.run(kernel::Fill{2, x});
  const auto first = backend.download_later(x);
  backend.run(kernel::Fill{3, x});
  const auto second = backend.download_later(x);
  EXPECT_THAT(second().to_vector<float>(), Each(3));
  EXPECT_THAT(first().to_vector<float>(), Each(2));
  EXPECT_EQ(first().device(), Device{});
  EXPECT_EQ(first().shape(), x.shape());
  EXPECT_EQ(backend.download_later(Tensor::empty({0}, kF32, device))().size(), 0);
}

TEST_P(Gpu, SaysHowMuchMemoryIsMissingAndGoesOn) {
  const Tensor held = Tensor::empty({1 << 20}, kU8, device);
  const DeviceMemory memory = memory_of(device).value();
  EXPECT_LE(memory.free, memory.total - held.size());
  EXPECT_GE(memory.peak, held.size());
  try {
    Tensor::empty({2 * memory.total}, kU8, device);
    FAIL() << "it fitted";
  } catch (const OutOfDeviceMemory& error) {
    EXPECT_EQ(error.needed_bytes, 2 * memory.total);
    EXPECT_GT(error.free_bytes, 0);
    EXPECT_LT(error.free_bytes, memory.total);
  }
  EXPECT_EQ(Tensor::full({}, 5, kF32, device).item<float>(), 5);
}

TEST_P(Gpu, RefusesATensorOnTheHost) {
  const kernel::Copy copy{Tensor::zeros({3}), {Tensor::empty({3}, kF32, device)}};
  EXPECT_THROW(backend_of(device).run(copy), std::invalid_argument);
}

TEST_P(Gpu, MeasuresItsPeak) { EXPECT_GT(measure_peak_flops(device, kBF16), 1e6); }

/// One weight of 1s, a matmul that rounds it, and an update that takes 0.25 from it.
struct Descent {
  Device device;
  DType dtype;
  Tensor weight = Tensor::full({8, 8}, 1, kF32, device);
  Tensor x = Tensor::full({1, 8}, 1, dtype, device);
  Tensor out = Tensor::empty({1, 8}, dtype, device);

  void multiply() const { backend_of(x).run(kernel::Matmul{.a = x, .b = weight, .out = {out}}); }

  void update(bool skip) {
    weight.make_writable();
    const kernel::Parameter parameter{.weight = weight};
    backend_of(x).run(kernel::Update{.rule = kernel::Update::Rule::kSgd,
                                     .gradients = Tensor::full({64}, 1, kF32, device),
                                     .parameters = {&parameter, 1},
                                     .rate = Tensor::full({}, 0.25, kF32, device),
                                     .clip = Tensor::full({}, 1, kF32, device),
                                     .skip = Tensor::full({}, skip, kBool, device),
                                     .count = Tensor::zeros({}, kI64, device)});
  }
};

TEST_P(Gpu, AnUpdateRenewsTheHalfFormOfAWeight) {
  for (const DType dtype : {kF16, kBF16}) {
    Descent descent{device, dtype};
    descent.multiply();
    for (const auto& [skip, want] : {std::pair{false, 6}, {true, 6}, {false, 4}}) {
      descent.update(skip);
      descent.multiply();
      EXPECT_THAT(descent.out.to_vector<float>(), Each(want));
    }
  }
}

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
