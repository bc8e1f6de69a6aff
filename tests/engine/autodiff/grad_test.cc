#include "tabiya/engine/autodiff/grad.h"

#include <latch>
#include <memory>

#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/ops/reduce.h"
#include "tests/support/tensors.h"

namespace tabiya::testing {
namespace {

using enum DType;

Tensor sum_of_squares(const Tensor& x) { return sum(x * x); }
Tensor product(const Tensors& x) { return x[0] * x[1]; }

/// The identity, as a custom op whose rule calls `hook`.
template <class Hook>
Tensor spy(const Tensor& x, Hook hook) {
  return with_gradient(detach(x), {x}, [hook](const Tensor& cotangent, GradientSink& sink) {
    hook();
    sink.add(0, cotangent);
  });
}

TEST(Grad, RunsTheFunctionOnceAndKeepsEachLeafsType) {
  const Tensors params = {array({1, 2}, kBF16), array({3}), array({4, 5}, kF16)};
  int calls = 0;
  const auto f = [&](const Tensors& x) {
    ++calls;
    return reshape(sum(cast(x[0], kF32) * cast(x[1], kF32)), {1, 1});
  };
  const auto [value, grads] = value_and_grad(f, params);
  EXPECT_EQ(calls, 1);
  EXPECT_TRUE(identical(value, Tensor::full({1, 1}, 9)));
  EXPECT_TRUE(identical(grads[0], array({3, 3}, kBF16)));
  EXPECT_TRUE(identical(grads[1], array({3})));
  EXPECT_TRUE(identical(grads[2], array({0, 0}, kF16)));
}

TEST(Grad, ConstantsLeavesAndEmptyTrees) {
  const auto constant = [](const Tensors&) { return array({7}); };
  EXPECT_EQ(doubles(grad(constant, Tensors{array({1, 2})})[0]), (Doubles{0, 0}));
  const auto empty = value_and_grad(constant, Tensors{});
  EXPECT_EQ(empty.value.item<double>(), 7);
  EXPECT_TRUE(empty.grads.empty());
  EXPECT_EQ(grad([](const Tensor& x) { return x; }, array({5})).item<double>(), 1);
}

TEST(Grad, OneTensorAtTwoLeavesIsTwoVariables) {
  const Tensor x = array({3});
  const Tensors grads =
      grad([&](const Tensors& p) { return p[0] + 2 * p[1] + 4 * x; }, Tensors{x, x});
  EXPECT_EQ(grads[0].item<double>(), 1);
  EXPECT_EQ(grads[1].item<double>(), 2);
}

TEST(Grad, AuxAndEarlierResultsAreConstants) {
  const auto first = value_and_grad_aux(
      [](const Tensor& x) { return std::pair(sum(x), Tensors{x * 3, argmax(x, 0)}); },
      array({1, 2}));
  EXPECT_EQ(doubles(first.grads), (Doubles{1, 1}));
  EXPECT_EQ(first.aux[1].item<int32_t>(), 1);
  const auto second = [&](const Tensor& x) { return sum(x * first.aux[0]) + first.value; };
  EXPECT_EQ(doubles(grad(second, array({1, 2}))), (Doubles{3, 6}));
}

TEST(Grad, DetachAndNoGradStopTheGradient) {
  const auto f = [](const Tensor& x) {
    Tensor cube;
    {
      const NoGrad pause;
      EXPECT_FALSE(is_traced(x));
      cube = x * x * x;
    }
    return x * detach(x) + x * cube;
  };
  EXPECT_EQ(grad(f, array({2})).item<double>(), 10);
}

TEST(Grad, NestingIsRefusedExceptUnderNoGrad) {
  const auto nested = [](const Tensor& x) { return grad(sum_of_squares, x); };
  EXPECT_REFUSED(grad(nested, array({3})), "not supported");
  const auto recorded = record(sum_of_squares, array({3}));
  EXPECT_REFUSED(grad([&](const Tensor& x) { return recorded.pullback(sum(x)); }, array({3})),
                 "not supported");
  const auto paused = [&](const Tensor& x) {
    const NoGrad pause;
    return nested(x);
  };
  EXPECT_EQ(grad([&](const Tensor& x) { return x * paused(x); }, array({3})).item<double>(), 6);
}

TEST(Grad, AnExceptionPassesThroughAndFreesTheRecord) {
  const Tensor x = array({3});
  const auto failing = [](const Tensor& traced) -> Tensor {
    sum_of_squares(traced);
    throw std::domain_error("from f");
  };
  EXPECT_TRUE(throws<std::domain_error>([&] { grad(failing, x); }, "from f"));
  const auto failing_rule = [](const Tensor& traced) {
    return spy(traced * traced, [] { throw std::domain_error("from a rule"); });
  };
  EXPECT_TRUE(throws<std::domain_error>([&] { grad(failing_rule, x); }, "from a rule"));
  EXPECT_EQ(x.storage().use_count(), 1);
  EXPECT_EQ(grad(sum_of_squares, x).item<double>(), 6);
}

TEST(Grad, RefusesWhatHasNoGradient) {
  const auto never = [](const NamedTensors&) {
    ADD_FAILURE() << "the function ran";
    return array({0});
  };
  const NamedTensors params = {{"a", array({1})}, {"labels", array({1}, kI32)}};
  EXPECT_REFUSED(grad(never, params), "\"labels\" is i32");
  const Tensor x = array({1, 2});
  EXPECT_REFUSED(grad(square, x), "f64[2]; use vjp");
  EXPECT_REFUSED(grad([](const Tensor& t) { return argmax(t, 0); }, x), "i32");
  EXPECT_REFUSED(vjp(square, x, array({1})), "f64[2], found f64[1]");
  EXPECT_REFUSED(vjp(square, x, array({1, 2}, kF32)), "f64[2], found f32[2]");
}

TEST(Grad, HalfLeavesAreSummedInF32) {
  // In its own type, the sum would stop growing at 256 or 2048.
  const auto f = [](const Tensor& x) {
    Tensor total = Tensor::zeros({1});
    for (int i = 0; i < 4096; ++i) total = total + cast(x * 1, kF32);
    return total;
  };
  for (const DType dtype : {kBF16, kF16}) {
    EXPECT_TRUE(identical(grad(f, array({1}, dtype)), array({4096}, dtype)));
  }
}

TEST(Grad, ACustomOpUsesOtherOpsInItsRule) {
  const auto cube = [](const Tensor& x) {
    const Tensor plain = detach(x);
    return with_gradient(pow(plain, 3), {x}, [plain](const Tensor& cotangent, GradientSink& sink) {
      sink.add(0, 3 * square(plain) * cotangent);
    });
  };
  EXPECT_EQ(doubles(grad([&](const Tensor& x) { return sum(cube(x) + x); }, array({1, 2}))),
            (Doubles{4, 13}));
  const auto misshapen = [](const Tensor& x) {
    return with_gradient(array({0}), {x},
                         [](const Tensor& dy, GradientSink& sink) { sink.add(0, dy); });
  };
  EXPECT_REFUSED(grad(misshapen, array({1, 2})), "must have the shape [2]");
}

TEST(Grad, ThreadsRecordIndependently) {
  const ScopedThreads threads(3);
  const Tensor shared = array({1, 2});
  std::latch all_recording(3);
  Tensors grads(3);
  run_workers(3, [&](int worker) {
    const auto f = [&](const Tensor& x) {
      all_recording.arrive_and_wait();
      return sum_of_squares(x) * worker;
    };
    grads[worker] = grad(f, shared);
  });
  for (int i = 0; i < 3; ++i) EXPECT_EQ(doubles(grads[i]), (Doubles{2.0 * i, 4.0 * i}));
}

TEST(Pullback, CanBeCalledAgainAfterTheInputsChange) {
  Tensors inputs = {array({1, 2}), array({3, 4})};
  const auto recorded = record(product, inputs);
  const Tensors first = recorded.pullback(array({1, 1}));
  inputs[1].mutable_values<double>()[0] = 100;
  const Tensors second = recorded.pullback(array({2, -1}));
  EXPECT_EQ(doubles(first[0]), (Doubles{3, 4}));
  EXPECT_EQ(doubles(second[0]), (Doubles{6, -4}));
  EXPECT_EQ(doubles(second[1]), (Doubles{2, -2}));
}

TEST(Pullback, SkipsTheWorkForLeavesThatAreNotWanted) {
  int calls = 0;
  const auto recorded = record([&](const Tensors& x) { return spy(x[0], [&] { ++calls; }) * x[1]; },
                               Tensors{array({2}), array({3})});
  const Tensors grads =
      recorded.pullback(array({1}), [](const Path& path) { return path.slashed() == "1"; });
  EXPECT_FALSE(grads[0].defined());
  EXPECT_EQ(grads[1].item<double>(), 2);
  EXPECT_EQ(calls, 0);
  recorded.pullback(array({1}));
  EXPECT_EQ(calls, 1);
}

TEST(Pullback, AConsumingCallFreesAsItGoes) {
  std::weak_ptr<Storage> kept;
  bool freed_before_the_first_op = false;
  const auto f = [&](const Tensor& x) {
    const Tensor hidden = spy(x, [&] { freed_before_the_first_op = kept.expired(); }) + 1;
    kept = hidden.storage();
    return hidden * hidden;
  };
  auto recorded = record(f, array({2}));
  recorded.pullback(array({1}));
  EXPECT_FALSE(kept.expired());
  EXPECT_EQ(std::move(recorded.pullback)(array({1})).item<double>(), 6);
  EXPECT_TRUE(freed_before_the_first_op);
}

TEST(Pullback, SumsOverOutputsWithoutWritingToTheirCotangents) {
  const Tensor cotangent = array({1, 2});
  const auto f = [](const Tensors& x) {
    const Tensor both = x[0] + x[1];
    return Tensors{both, both, x[0], x[0] * 2};
  };
  const Tensors grads = vjp(f, Tensors(2, array({5, 6})), Tensors(4, cotangent)).grads;
  EXPECT_EQ(doubles(grads[0]), (Doubles{5, 10}));
  EXPECT_EQ(doubles(grads[1]), (Doubles{2, 4}));
  EXPECT_EQ(doubles(cotangent), (Doubles{1, 2}));
}

TEST(GradientBuffer, AddsUntilClearedAndHandsOutSnapshots) {
  const Tensors params = {array({1, 2}, kF32), array({3}, kBF16)};
  const auto first = [](const Tensors& x) { return sum_of_squares(x[0]); };
  const auto second = [](const Tensors& x) { return sum_of_squares(x[1]); };
  GradientBuffer buffer(params);
  EXPECT_EQ(accumulate_grad(first, params, buffer).item<float>(), 5);
  const Tensors once = buffer.as_tree(params);
  accumulate_grad(first, params, buffer);
  accumulate_grad(second, params, buffer);
  EXPECT_EQ(doubles(once[0]), (Doubles{2, 4}));
  EXPECT_EQ(doubles(buffer.as_tree(params)[0]), (Doubles{4, 8}));
  EXPECT_TRUE(identical(buffer.as_tree(params)[1], array({6}, kF32)));

  buffer.clear();
  accumulate_grad(second, params, buffer);
  EXPECT_EQ(doubles(buffer.as_tree(params)[0]), (Doubles{0, 0}));
  EXPECT_EQ(doubles(buffer.as_tree(params)[1]), Doubles{6});
  buffer.clear();
  EXPECT_EQ(doubles(buffer.as_tree(params)[1]), Doubles{0});
}

TEST(GradientBuffer, ARefusedCallLeavesTheSumAlone) {
  const Tensor x = array({1, 2}, kF32);
  GradientBuffer buffer(x);
  accumulate_grad(sum_of_squares, x, buffer);
  EXPECT_REFUSED(accumulate_grad(sum_of_squares, array({1}, kF32), buffer), "input 0");
  EXPECT_EQ(doubles(buffer.as_tree(x)), (Doubles{2, 4}));
  buffer.clear();
  EXPECT_REFUSED(accumulate_grad(sum_of_squares, array({1}, kF32), buffer), "input 0");
  EXPECT_EQ(doubles(buffer.as_tree(x)), (Doubles{0, 0}));
}

}  // namespace
}  // namespace tabiya::testing
