#include "tabiya/leela/recipes/joined_net.h"

#include <gtest/gtest.h>

#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/leela/model/network.h"
#include "tabiya/leela/model/parameters.h"
#include "tests/leela/older_models.h"
#include "tests/leela/small_model.h"
#include "tests/support/tensors.h"

namespace tabiya::leela {
namespace {

/// No two of its parameters are alike, not even the biases and the norms' statistics.
Net random_net(const ModelSpec& model, uint64_t seed) {
  Net net = {model, initial_parameters(model, seed)};
  uint64_t key = 1000 * seed;
  for (auto& [path, weight] : net.parameters)
    weight = weight + 0.1 * testing::noise(++key, weight.shape(), DType::kF32);
  return net;
}

Outputs outputs_of(const Net& net) {
  return Network::from(net.model, net.parameters)(synthetic_batch(3, 1));
}

TEST(JoinedNet, HasTheMeanPolicyAndTheFirstNetsOtherHeads) {
  for (const int se_channels : {0, 2}) {
    ModelSpec model = older_config(kSmallTower).model;
    model.tower()->se_channels = se_channels;
    const std::vector nets = {random_net(model, 1), random_net(model, 2), random_net(model, 3)};
    const Net joined = joined_net(nets);
    EXPECT_EQ(joined.model.tower()->filters, 24);

    const auto policy = [](const Net& net) { return outputs_of(net).policy.at("vanilla"); };
    EXPECT_TRUE(testing::near(policy(joined),
                              (policy(nets[0]) + policy(nets[1]) + policy(nets[2])) / 3, 1e-4));
    const Outputs got = outputs_of(joined), first = outputs_of(nets[0]);
    EXPECT_TRUE(testing::near(got.value.at("winner").wdl, first.value.at("winner").wdl, 1e-4));
    EXPECT_TRUE(testing::near(got.movesleft.at("main"), first.movesleft.at("main"), 1e-4));
  }
}

TEST(JoinedNet, TakesOnlySmallResNetsWithAConvolutionalPolicy) {
  ModelSpec tower = older_config(kSmallTower).model;
  tower.tower()->filters = 128;
  EXPECT_TRUE(can_join(tower, 2));
  EXPECT_FALSE(can_join(tower, 3));
  EXPECT_FALSE(can_join(testing::small_model(), 2));
  for (const std::string& text : kOlderModels)
    EXPECT_EQ(can_join(older_config(text).model, 2), text == kSmallTower);
}

}  // namespace
}  // namespace tabiya::leela
