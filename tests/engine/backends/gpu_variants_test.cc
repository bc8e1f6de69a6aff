// A GPU's routes that join several calls must give what the plain routes give.

#include <gtest/gtest.h>

#include <functional>

#include "tabiya/engine/autodiff/grad.h"
#include "tabiya/engine/autodiff/rule.h"
#include "tabiya/engine/backends/cuda/algorithm_file.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/engine/nn/transformer_ops.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/batch_norm.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/ops/matmul.h"
#include "tabiya/engine/ops/pixels.h"
#include "tabiya/engine/ops/reduce.h"
#include "tests/support/each_device.h"
#include "tests/support/temp_dir.h"

namespace tabiya::testing {
namespace {

class GpuRoutes : public EachDevice {
 protected:
  /// Compares the value and the gradients with the CPU's, which takes the plain ops.
  void expect_as_on_cpu(const std::function<Tensor(const Tensors&)>& f,
                        const std::vector<Shape>& shapes) const {
    Tensors inputs;
    for (const Shape& shape : shapes)
      inputs.push_back(noise(inputs.size() + 1, shape, DType::kF64));
    const auto loss = [&](const Tensors& x) {
      const Tensor y = f(x);
      return sum(y * to_device(noise(99, y.shape(), DType::kF64), y.device()));
    };
    const auto [want, want_gradients] = value_and_grad(loss, inputs);
    const auto [got, gradients] = value_and_grad(loss, on(inputs));
    EXPECT_TRUE(near(to_device(got, {}), want, 1e-10));
    for (size_t i = 0; i < inputs.size(); ++i) {
      EXPECT_TRUE(near(to_device(gradients[i], {}), want_gradients[i], 1e-10)) << "input " << i;
    }
  }
};

INSTANTIATE_TEST_SUITE_P(StandIn, GpuRoutes, ::testing::Values(Place::kStandIn));
INSTANTIATE_TEST_SUITE_P(Cuda, GpuRoutes, ::testing::Values(Place::kGpu));

TEST_P(GpuRoutes, FusedOpsHaveTheGradientsOfThePlainOnes) {
  for (const char* variants : {"fusion=fused", "fusion=plain"}) {
    SCOPED_TRACE(variants);
    const WithVariants route(device, variants);
    expect_as_on_cpu(
        [](const Tensors& x) {
          return residual_linear_norm(x[0], linear(x[0], x[1], x[2], Activation::kMish),
                                      {x[3], x[4]}, 0.6, {x[5], x[6], 1e-3});
        },
        {{2, 3, 5}, {5, 7}, {7}, {7, 5}, {5}, {5}, {5}});
    expect_as_on_cpu(
        [](const Tensors& x) {
          return feed_forward_norm(x[0], {x[1], x[2]}, Activation::kMish, {x[3], x[4]}, 0.6,
                                   {x[5], x[6], 1e-3});
        },
        {{2, 3, 5}, {5, 7}, {7}, {7, 5}, {5}, {5}, {5}});
    // Of the first layer, only the bias wants a gradient.
    expect_as_on_cpu(
        [](const Tensors& x) {
          return feed_forward_norm(detach(x[0]), {detach(x[1]), x[2]}, Activation::kSwish, {x[3]},
                                   0.6, {x[4], x[5], 1e-3});
        },
        {{3, 5}, {5, 7}, {7}, {7, 5}, {5}, {5}});
    expect_as_on_cpu(
        [](const Tensors& x) {
          return self_attention(x[0], {{x[1], x[2]}, {x[3], x[4]}, {x[5]}, 2, x[6]},
                                [](const Tensor& side) { return reshape(side, {2, 2, 3, 3}); });
        },
        {{2, 3, 5}, {5, 4}, {4}, {5, 4}, {4}, {5, 4}, {5, 6}});
    expect_as_on_cpu(
        [](const Tensors& x) {
          const Tensor y = BatchMoments(x[0], 2).normalize(x[1], x[2], 1e-5, Activation::kSwish);
          return gate(excite(y, x[3], x[0], Activation::kMish), x[4], x[5]);
        },
        {{4, 3, 5}, {5}, {5}, {4, 10}, {3, 5}, {3, 5}});
  }
}

TEST_P(GpuRoutes, ASequenceGivesWhatItsStepsGiveAlone) {
  const Tensor start = on(noise(1, {70, 3}, DType::kF32));
  const auto chain = [&](const char* variants) {
    const WithVariants route(device, variants);
    Tensor x = start;
    // Each round reads what other threads have just written, and frees what it no longer needs.
    for (int i = 0; i < 6; ++i) {
      const Tensor turned = reshape(transpose(x, 0, 1), {70, 3});
      x = where(less(turned, 0.1), sqrt(abs(turned)),
                cast(cast(x, DType::kBF16), DType::kF32) - mean(x, 0));
      x = x - reshape(sum(x, 1), {70, 1}) / 4;
    }
    return to_device(x, {});
  };
  EXPECT_TRUE(near(chain("sequences=joined"), chain("sequences=plain"), 1e-4));
}

TEST_P(GpuRoutes, ASmallSumHasTheSameBitsAloneAndInASequence) {
  const Tensor x = on(noise(1, {2048}, DType::kF32));
  wait_for(device);
  const auto alone = sum(x).item<float>();
  EXPECT_EQ(sum(x * 1).item<float>(), alone);
}

TEST_P(GpuRoutes, AGraphIsReplayedOnlyForTheSameCalls) {
  const Tensor weights = on(noise(1, {24, 24}, DType::kF32)) / 5;
  const auto steps = [&](const char* variants) {
    const WithVariants route(device, variants);
    std::vector<std::vector<double>> results;
    for (uint64_t step = 0; step < 6; ++step) {
      Tensor x = on(noise(step, {5, 24}, DType::kF32));
      for (int i = 0; i < 6; ++i)
        x = linear(x, weights, {}, Activation::kTanh) * (step < 4 ? 2 : 3);
      results.push_back(x.to_vector<double>());
    }
    return results;
  };
  const int64_t before = stand_in_state().graph_launches;
  EXPECT_EQ(steps("graphs=replayed"), steps("graphs=plain"));
  if (is_stand_in(device)) {
    // Step 0 fills the arena, and may have other addresses. Step 4 is the first of its kind.
    EXPECT_GE(stand_in_state().graph_launches, before + 3);
  }
}

TEST(StandInEpilogues, ABuildWithoutCutlassRefusesThemByName) {
  stand_in_state().has_cutlass = false;
  const Device device = add_cuda_library(stand_in_folder() / "libtabiya_cuda.so");
  stand_in_state().has_cutlass = true;
  EXPECT_TRUE(throws<Error>([&] { const WithVariants route(device, "epilogues=cutlass"); },
                            "epilogues=cutlass needs a build with CUTLASS"));
}

TEST(StandInAlgorithms, AreTimedOnceAndThenReadFromTheirFile) {
  const TempDir folder;
  const std::filesystem::path file = folder.path() / "algorithms.json";
  const auto multiply_on_new_gpu = [&] {
    const Device device = add_cuda_library(stand_in_folder() / "libtabiya_cuda.so");
    const WithVariants route(device, "algorithms=timed");
    cuda::sync_algorithm_file(device, file);
    const Tensor x = noise(1, {16, 16}, DType::kF32);
    const int64_t before = stand_in_state().products;
    const Tensor y = matmul(to_device(x, device), to_device(x, device));
    const int64_t matmuls = stand_in_state().products - before;
    EXPECT_TRUE(near(to_device(y, {}), matmul(x, x), 1e-2));
    cuda::sync_algorithm_file(device, file);
    return matmuls;
  };
  EXPECT_GT(multiply_on_new_gpu(), 8);
  EXPECT_EQ(multiply_on_new_gpu(), 1);
  write_file(file, read_file(fixture("matmul-algorithms-1.json"), 1 << 20));
  EXPECT_EQ(multiply_on_new_gpu(), 1);
  write_file(file, "{");
  EXPECT_TRUE(throws<Error>([&] { multiply_on_new_gpu(); }, "algorithms.json"));
}

}  // namespace
}  // namespace tabiya::testing
