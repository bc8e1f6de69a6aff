#include "tabiya/leela/model/parameters.h"

#include <gtest/gtest.h>

#include <cmath>

#include "tabiya/leela/config/config.h"
#include "tabiya/leela/model/network.h"
#include "tests/leela/small_model.h"
#include "tests/support/shared_data.h"
#include "tests/support/tensors.h"

namespace tabiya::leela {
namespace {

ModelSpec shipped(const std::string& name) {
  return load_config(testing::source_dir() / "configs" / (name + ".textproto")).model;
}

TEST(Parameters, CountsAndCostsOfTheShippedConfigs) {
  EXPECT_EQ(count_parameters(parameter_outline(shipped("tiny"))), 780'048);
  EXPECT_EQ(count_parameters(parameter_outline(shipped("medium"))), 19'402'284);
  EXPECT_EQ(count_parameters(parameter_outline(shipped("bt4"))), 185'254'052);
  EXPECT_NEAR(training_flops_per_position(shipped("tiny")), 0.0572e9, 0.00005e9);
  EXPECT_NEAR(training_flops_per_position(shipped("medium")), 2.949e9, 0.0005e9);
  EXPECT_NEAR(training_flops_per_position(shipped("bt4")), 49.39e9, 0.005e9);
}

TEST(Parameters, TheCountedMemoryFollowsTheTypeAndTheDepth) {
  ModelSpec model = shipped("bt4");
  model.compute_dtype = DType::kF32;
  const int64_t bytes = training_bytes_per_position(model);
  // Each block keeps at least its Q, K and V.
  EXPECT_GT(bytes, model.depth() * 3 * 64 * model.encoder()->d_model * 4);
  model.compute_dtype = DType::kBF16;
  const int64_t half = training_bytes_per_position(model);
  EXPECT_NEAR(half, 0.5 * bytes, 0.05 * bytes);
  model.encoder()->num_blocks *= 2;
  EXPECT_NEAR(training_bytes_per_position(model), 1.9 * half, 0.1 * half);
}

TEST(Parameters, OnlyBatchNormsHaveStatistics) {
  EXPECT_TRUE(Network::create(testing::small_model(), std::nullopt).statistics().empty());
  const std::set<std::string> statistics =
      Network::create(shipped("resnet-6x64"), std::nullopt).statistics();
  EXPECT_TRUE(statistics.contains("value/bn/moving_variance"));
  EXPECT_FALSE(statistics.contains("value/bn/beta"));
}

TEST(Parameters, StartWithTheSpecifiedVariances) {
  const NamedTensors parameters = initial_parameters(shipped("tiny"), 1);
  const auto variance = [&](const std::string& path) {
    double squares = 0;
    for (const double x : testing::doubles(parameters.at(path))) squares += x * x;
    return squares / static_cast<double>(parameters.at(path).size());
  };
  EXPECT_NEAR(variance("embedding/preprocess/kernel") * 768, 1, 0.02);
  const double deep = std::pow(8.0 * 2, -0.25) * 2 / (64 + 128);
  EXPECT_NEAR(variance("embedding/ffn/linear1/kernel") / deep, 1, 0.05);
  EXPECT_EQ(variance("embedding/ffn/linear1/bias"), 0);
  EXPECT_EQ(variance("embedding/norm/scale"), 1);
  EXPECT_EQ(variance("embedding/ma_gating/mult_gate/gate"), 1);
  EXPECT_EQ(variance("embedding/ma_gating/add_gate/gate"), 0);
}

TEST(Parameters, DependOnTheSeedButNotOnOtherHeads) {
  ModelSpec model = testing::small_model();
  const NamedTensors before = initial_parameters(model, 1);
  const std::string path = "value_heads/winner/wdl/kernel";
  EXPECT_FALSE(testing::identical(initial_parameters(model, 2).at(path), before.at(path)));

  model.value_heads.insert(model.value_heads.begin(), {.name = "q", .num_channels = 2});
  const NamedTensors after = initial_parameters(model, 1);
  for (const auto& [name, tensor] : before) EXPECT_TRUE(testing::identical(after.at(name), tensor));
}

}  // namespace
}  // namespace tabiya::leela
