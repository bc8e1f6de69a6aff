// What the CUDA backend promises beside the kernels' results.

#include "tests/support/gpu.h"

#include <gmock/gmock.h>

#include <cmath>
#include <stdexcept>
#include <vector>

#include "tabiya/engine/backends/backend.h"
#include "tabiya/engine/backends/fallbacks.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/transfer.h"
#include "tabiya/engine/tensor/random.h"
#include "tabiya/engine/tensor/views.h"
#include "tests/engine/backends/gpu_calls.h"
#include "tests/support/tensors.h"

namespace tabiya::testing {
namespace {

using enum DType;
using ::testing::Each;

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

}  // namespace
}  // namespace tabiya::testing
