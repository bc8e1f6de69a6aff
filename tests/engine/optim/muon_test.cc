#include <limits>

#include "tabiya/engine/autodiff/grad.h"
#include "tabiya/engine/io/safetensors.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/ops/reduce.h"
#include "tabiya/engine/ops/transfer.h"
#include "tabiya/engine/optim/optimizer.h"
#include "tests/support/each_device.h"
#include "tests/support/shared_data.h"
#include "tests/support/tensors.h"

namespace tabiya::testing {
namespace {

constexpr float kRate = 0.05F;

Optimizer::Options options_with(bool muon) {
  LeafOptions options{.weight_decay = 0.1F};
  if (muon) options.rule = Muon{.momentum = 0.9F};
  return {.leaf_options = [options](const Path&) { return options; }};
}

void step(Optimizer& optimizer, Tensors& params, const Tensors& gradients) {
  GradientBuffer buffer(gradients);
  record([](const Tensors& x) { return x; }, gradients).pullback.accumulate(gradients, buffer);
  optimizer.update(params, {&buffer, 1}, kRate);
}

using MuonOn = EachDevice;
ON_EACH_DEVICE(MuonOn);

TEST_P(MuonOn, FollowsTheReferenceInPyTorch) {
  const NamedTensors reference = load_safetensors(fixture("muon-steps.safetensors"));
  const std::vector<std::string> names = {"wide", "tall", "square", "filter"};
  Tensors params;
  for (const std::string& name : names)
    params.push_back(to_device(reference.at("first/" + name), device));
  Optimizer optimizer(options_with(true), params);
  for (int64_t i = 0; i < 5; ++i) {
    Tensors gradients;
    for (const std::string& name : names)
      gradients.push_back(to_device(pick(reference.at("gradients/" + name), 0, i), device));
    step(optimizer, params, gradients);
  }
  for (size_t i = 0; i < names.size(); ++i)
    EXPECT_TRUE(near(to_device(params[i], {}), reference.at("last/" + names[i]), 1e-5)) << names[i];
}

TEST_P(MuonOn, TakesNearlyTheSameStepWithoutStrictF32) {
  const auto moved = [&](bool strict) {
    set_strict_f32(device, strict);
    Tensors params, gradients;
    for (const Shape& shape : {Shape{16, 40}, Shape{16, 40}, Shape{24, 5}, Shape{9, 9}}) {
      params.push_back(Tensor::zeros(shape, DType::kF32, device));
      gradients.push_back(to_device(noise(params.size(), shape, DType::kF32), device));
    }
    Optimizer optimizer(options_with(true), params);
    step(optimizer, params, gradients);
    return to_device(params, {});
  };
  const Tensors exact = moved(true), coarse = moved(false);
  for (size_t i = 0; i < exact.size(); ++i) {
    EXPECT_LT(sum(square(coarse[i] - exact[i])).item<double>(),
              0.05 * 0.05 * sum(square(exact[i])).item<double>());
  }
}

TEST(Muon, LeavesVectorsToNAdamAndSkipsABadStep) {
  const auto leaves = [](uint64_t seed) {
    return Tensors{noise(seed, {4, 6}, DType::kF32), noise(seed, {5}, DType::kF32)};
  };
  Tensors mixed = leaves(1);
  Tensors plain = leaves(1);
  Optimizer muon(options_with(true), mixed);
  Optimizer nadam(options_with(false), plain);
  const Tensors bad = {leaves(2)[0], leaves(2)[1] * std::numeric_limits<double>::infinity()};
  step(muon, mixed, bad);
  EXPECT_EQ(doubles(mixed[0]), doubles(plain[0]));
  step(muon, mixed, leaves(3));
  step(nadam, plain, leaves(3));
  EXPECT_EQ(doubles(mixed[1]), doubles(plain[1]));
  EXPECT_FALSE(near(mixed[0], plain[0], 1e-3));
}

}  // namespace
}  // namespace tabiya::testing
