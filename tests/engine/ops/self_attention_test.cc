// With many rows, the CPU joins the projections of self-attention into one matmul.

#include <gtest/gtest.h>

#include "tabiya/engine/autodiff/grad.h"
#include "tabiya/engine/autodiff/rule.h"
#include "tabiya/engine/nn/transformer_ops.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/attention.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/ops/linear.h"
#include "tabiya/engine/ops/reduce.h"
#include "tests/support/tensors.h"

namespace tabiya::testing {
namespace {

struct Projections {
  int64_t batch;
  int64_t tokens;
  int64_t width;
  int64_t heads;
  int64_t depth;
};

void expect_joined_equals_separate(const Projections& p, DType dtype, double tolerance) {
  const int64_t inner = p.heads * p.depth;
  const Shape kernel = {p.width, inner};
  // The values have no bias, and the keys' bias wants no gradient.
  const std::vector<Shape> shapes = {
      {p.batch, p.tokens, p.width}, kernel, {inner}, kernel, {inner}, kernel, {p.width, p.heads}};
  Tensors inputs;
  for (const Shape& shape : shapes) inputs.push_back(0.5 * noise(inputs.size() + 1, shape, dtype));
  const auto bias_of = [&](const Tensor& side) {
    return broadcast_to(reshape(transpose(side), {p.batch, p.heads, 1, p.tokens}),
                        {p.batch, p.heads, p.tokens, p.tokens});
  };
  const Tensor cotangent = noise(99, {p.batch, p.tokens, inner}, dtype);

  const auto joined = [&](const Tensors& x) {
    return sum(
        cotangent *
        self_attention(x[0], {{x[1], x[2]}, {x[3], detach(x[4])}, {x[5]}, p.heads, x[6]}, bias_of));
  };
  const auto separate = [&](const Tensors& x) {
    const Shape by_head = {p.batch, p.tokens, p.heads, p.depth};
    const Tensor out = attention(reshape(linear(x[0], x[1], x[2]), by_head),
                                 reshape(linear(x[0], x[3], detach(x[4])), by_head),
                                 reshape(linear(x[0], x[5]), by_head), bias_of(linear(x[0], x[6])));
    return sum(cotangent * reshape(out, cotangent.shape()));
  };
  const auto [got, gradients] = value_and_grad(joined, inputs);
  const auto [want, wanted_gradients] = value_and_grad(separate, inputs);
  EXPECT_TRUE(near(got, want, tolerance));
  for (size_t i = 0; i < inputs.size(); ++i)
    EXPECT_TRUE(near(gradients[i], wanted_gradients[i], tolerance)) << "input " << i;
}

TEST(SelfAttention, JoinedProjectionsGiveWhatSeparateOnesGive) {
  for (const Projections& p : {Projections{2, 64, 8, 2, 16}, Projections{1, 64, 4, 1, 32},
                               Projections{11, 5, 3, 2, 3}, Projections{40, 1, 2, 2, 4}}) {
    SCOPED_TRACE(p.batch);
    expect_joined_equals_separate(p, DType::kF64, 1e-12);
    expect_joined_equals_separate(p, DType::kF32, 1e-5);
  }
}

}  // namespace
}  // namespace tabiya::testing
