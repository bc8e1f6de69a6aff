#include "tabiya/leela/infer/predictor.h"

#include <gtest/gtest.h>

#include <thread>

#include "tabiya/engine/base/profile.h"
#include "tabiya/engine/base/threads.h"
#include "tabiya/engine/ops/transfer.h"
#include "tabiya/leela/train/evaluator.h"
#include "tests/leela/infer/models.h"
#include "tests/support/gpu.h"
#include "tests/support/tensors.h"

namespace tabiya::leela {
namespace {

using testing::identical;

int64_t flops_of(const Predictor& predictor) {
  start_profile();
  predictor.predict(synthetic_batch(1, 1));
  int64_t flops = 0;
  for (const Profile::Total& total : finish_profile().totals) flops += total.activity.flops;
  return flops;
}

TEST(Predictor, GivesTheBitsOfTheTrainingGraphsFirstHeadsInAnyNumberOfShards) {
  for (const ModelSpec& model : every_kind_of_model()) {
    const NamedTensors parameters = random_parameters(model);
    for (const int64_t size : {1, 150}) {
      const Batch batch = synthetic_batch(size, 1);
      const NamedTensors want = Evaluator(model, {}, parameters).outputs(batch);
      const Prediction got = Predictor(model, parameters).predict(batch);
      EXPECT_TRUE(identical(got.policy, want.at("policy/vanilla")));
      const bool is_scalar = model.value_heads[0].is_scalar;
      EXPECT_TRUE(is_scalar ? identical(got.score, want.at("value/winner/score"))
                            : identical(got.wdl, want.at("value/winner/wdl")));
      ASSERT_EQ(got.moves_left.defined(), !model.movesleft_heads.empty());
      EXPECT_TRUE(!got.moves_left.defined() ||
                  identical(got.moves_left, want.at("movesleft/main")));
    }
  }
}

TEST(Predictor, ComputesOnlyTheWantedHeads) {
  for (const ModelSpec& model : every_kind_of_model()) {
    const NamedTensors parameters = random_parameters(model);
    const Predictor whole(model, parameters);
    const Predictor policy(model, parameters, {.heads = {.value = false, .moves_left = false}});
    const Predictor value(model, parameters, {.heads = {.policy = false, .moves_left = false}});
    const Batch batch = synthetic_batch(2, 1);
    EXPECT_EQ(count_tensors(policy.predict(batch)), 1);
    EXPECT_EQ(count_tensors(value.predict(batch)), 1);
    EXPECT_TRUE(identical(policy.predict(batch).policy, whole.predict(batch).policy));
    EXPECT_LT(flops_of(policy), flops_of(whole));
    EXPECT_LT(flops_of(value), flops_of(whole));
  }
}

TEST(Predictor, IsSharedByThreads) {
  const ModelSpec model = older_config(kSmallTower).model;
  const Predictor predictor(model, random_parameters(model), {.dtype = DType::kBF16});
  const auto policy_of = [&](size_t seed) {
    const SingleThreaded alone;
    return predictor.predict(synthetic_batch(3, seed)).policy;
  };
  std::vector<Tensor> got(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(got.size());
    for (size_t i = 0; i < got.size(); ++i) threads.emplace_back([&, i] { got[i] = policy_of(i); });
  }
  for (size_t i = 0; i < got.size(); ++i) EXPECT_TRUE(identical(got[i], policy_of(i))) << i;
}

TEST(StandInPredictor, LeavesItsOutputsOnTheGpuAndDoesNotWait) {
  const ModelSpec model = testing::small_model();
  const NamedTensors parameters = random_parameters(model);
  const Device gpu = testing::stand_in_gpu();
  set_strict_f32(gpu, true);
  const Predictor predictor(model, parameters, {.device = gpu});
  const Batch batch = synthetic_batch(2, 1);
  const testing::StandInState before = testing::stand_in_state();
  const Prediction got = predictor.predict(batch);
  EXPECT_EQ(testing::stand_in_state().downloads, before.downloads);
  EXPECT_EQ(testing::stand_in_state().stream_waits, before.stream_waits);
  EXPECT_EQ(got.policy.device(), gpu);
  EXPECT_TRUE(
      testing::near(to_device(got.wdl, {}), Predictor(model, parameters).predict(batch).wdl, 1e-4));
}

}  // namespace
}  // namespace tabiya::leela
