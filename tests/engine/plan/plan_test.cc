#include "tabiya/engine/plan/plan.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "tabiya/engine/ops/activation.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/attention.h"
#include "tabiya/engine/ops/convolution.h"
#include "tabiya/engine/ops/gather.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/ops/linear.h"
#include "tabiya/engine/ops/matmul.h"
#include "tabiya/engine/ops/reduce.h"
#include "tabiya/engine/ops/softmax.h"
#include "tests/support/tensors.h"

namespace tabiya {
namespace {

using testing::identical;
using testing::near;
using Function = std::function<Tensor(const Tensor&)>;

Tensor noise(uint64_t seed, const Shape& shape, double scale = 1) {
  return testing::noise(seed, shape, DType::kF32) * scale;
}

enum class Output : uint8_t { kWhole, kSelected };

/// Runs a plan of `f` on each of `items`, and returns their outputs as flat tensors.
std::vector<Tensor> replay(const Function& f, const std::vector<Tensor>& items,
                           Arithmetic arithmetic, Output output = Output::kWhole) {
  const Tensor x = Tensor::zeros(items[0].shape());
  const int64_t size = f(x).size();
  const auto outputs = [&] {
    const Tensor y = f(x);
    return output == Output::kWhole ? std::vector{Tensor(), y} : std::vector{y};
  };
  const Plan plan({x}, outputs, arithmetic);
  Plan::Workspace workspace(plan);
  const auto count = static_cast<int>(items.size());
  for (int i = 0; i < count; ++i) {
    items[i].read({workspace.input(0, i), x.size() * sizeof(float)}, DType::kF32);
  }
  const int64_t allocations = host_system_allocations();
  workspace.run(count);
  EXPECT_EQ(host_system_allocations(), allocations);
  std::vector<Tensor> results;
  for (int i = 0; i < count; ++i) {
    std::vector<float> values(size);
    if (output == Output::kWhole) {
      std::copy_n(workspace.output(1, i), size, values.data());
    } else {
      std::vector<uint16_t> indices(size);
      std::iota(indices.begin(), indices.end(), 0);
      workspace.select(i, indices, values.data());
    }
    results.push_back(Tensor::from(values, {size}));
  }
  return results;
}

/// Compares plans in each arithmetic with `f` itself, and an item in a batch with one alone.
void check(const Function& f, const Shape& shape, Output output = Output::kWhole) {
  std::vector<Tensor> items(5);
  for (size_t i = 0; i < items.size(); ++i) items[i] = noise(100 + i, shape);
  for (const Arithmetic arithmetic : {Arithmetic::kF32, Arithmetic::kFine, Arithmetic::kCoarse}) {
    const double tolerance = arithmetic == Arithmetic::kF32    ? 5e-5
                             : arithmetic == Arithmetic::kFine ? 5e-3
                                                               : 2e-2;
    const std::vector<Tensor> got = replay(f, items, arithmetic, output);
    for (size_t i = 0; i < items.size(); ++i) {
      EXPECT_TRUE(near(got[i], reshape(f(items[i]), {-1}), tolerance))
          << to_string(shape) << " item " << i;
    }
    EXPECT_TRUE(identical(replay(f, {items.back()}, arithmetic, output)[0], got.back()));
  }
}

TEST(Plan, RunsLayersWithFewRowsOrManyAndAnyWidth) {
  const Tensor first = noise(1, {300, 130}, 0.06), bias = noise(2, {130});
  const Tensor second = noise(3, {130, 300}, 0.09), last = noise(4, {300, 3}, 0.04);
  const auto f = [&](const Tensor& x) {
    return linear(x + linear(linear(x, first, bias, Activation::kMish), second, {}), last, {});
  };
  for (const int64_t rows : {1, 3, 37}) check(f, {rows, 300});
}

TEST(Plan, RunsConvolutionsOnImagesOfAnySize) {
  const Tensor first = noise(1, {3, 3, 21, 70}, 0.07), second = noise(2, {3, 3, 70, 5}, 0.04);
  const Tensor bias = noise(3, {70}), mix = noise(4, {1, 1, 70, 70}, 0.12);
  for (const Activation activation : {Activation::kRelu, Activation::kSwish}) {
    const auto f = [&](const Tensor& x) {
      const Tensor y = convolution(convolution(x, first, bias, activation), mix, bias, activation);
      return convolution(y, second, {}, Activation::kIdentity);
    };
    for (const Output output : {Output::kWhole, Output::kSelected}) {
      check(f, {1, 8, 8, 21}, output);
      check(f, {1, 3, 9, 21}, output);
    }
  }
}

TEST(Plan, RunsAttentionWithHeadsOfAnyDepth) {
  for (const int64_t depth : {3, 16, 24, 32}) {
    const Tensor bias = noise(1, {1, 2, 64, 64}, 3);
    const auto f = [&](const Tensor& x) {
      return attention(pick(x, 0, 0), pick(x, 0, 1), pick(x, 0, 2), depth == 24 ? Tensor() : bias);
    };
    check(f, {3, 1, 64, 2, depth});
  }
}

TEST(Plan, FoldsConstantsAndFollowsViews) {
  const Tensor weights = noise(1, {5, 4});
  const Tensor indices = Tensor::from<int32_t>({3, 0, -1, 3}, {4});
  const auto f = [&](const Tensor& x) {
    const Tensor joined = concat({Tensor::zeros({5, 1}), transpose(x) * maximum(weights, 0)}, 1);
    return softmax(gather(joined / 3 - slice(weights, 1, 1, 2), 1, indices) + transpose(x));
  };
  check(f, {4, 5});
}

TEST(Plan, SelectsThroughGathersSumsAndAProductOfTwoVariables) {
  const Tensor weights = noise(1, {6, 4}), bias = noise(2, {4});
  const Tensor indices = Tensor::from<int32_t>({24, 0, -1, 7, 7, 11}, {6});
  const auto f = [&](const Tensor& x) {
    const Tensor pairs = row_products(x, activate(x, Activation::kTanh), 0.5);
    const Tensor extras = linear(slice(x, 0, 4, 5), weights, bias);
    return gather(reshape(pairs, {1, -1}), 1, indices) + concat({Tensor::zeros({1, 2}), extras}, 1);
  };
  check(f, {5, 6}, Output::kSelected);
}

TEST(Plan, RefusesAKernelThatItHasNoStepFor) {
  const auto plan_a_sum = [] {
    replay([](const Tensor& x) { return sum(x); }, {noise(1, {3})}, Arithmetic::kF32);
  };
  EXPECT_TRUE(testing::throws<std::logic_error>(plan_a_sum, "reduce"));
  EXPECT_EQ(sum(Tensor::full({3}, 1)).item<float>(), 3);
}

}  // namespace
}  // namespace tabiya
