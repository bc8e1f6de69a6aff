#include "tabiya/leela/train/trainer.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <tuple>

#include "tabiya/engine/tensor/allocator.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/model/shards.h"
#include "tabiya/leela/run/reports.h"
#include "tabiya/leela/train/evaluator.h"
#include "tests/leela/small_model.h"
#include "tests/support/tensors.h"

namespace tabiya::leela {
namespace {

using testing::identical;
using testing::near;
using testing::ScopedThreads;

constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

class TrainerTest : public ::testing::Test {
 protected:
  Trainer trainer() const { return {model, training, {.parameters = parameters}}; }
  Evaluator evaluator() const { return {model, training.losses, parameters}; }

  ModelSpec model = testing::small_model();
  TrainingSpec training{.steps_per_epoch = 100,
                        .schedule = {{{.rates = {0.01F}}}},
                        .optimizer = {.rule = NAdam{}},
                        .losses = default_losses(model)};
  NamedTensors parameters = initial_parameters(model, 1);
};

TEST(ShardPlan, GivesEachPositionOnceAndInOrder) {
  for (const int threads : {1, 2, 5}) {
    const ScopedThreads scope(threads);
    for (const int64_t size : {1, 2, 7, 33, 257}) {
      for (const int64_t bytes : {int64_t{0}, int64_t{100} << 20, int64_t{1} << 30}) {
        const Batch batch = synthetic_batch(size, 1);
        const ShardPlan plan(size, threads, {.weight_bytes = bytes});
        std::vector<std::vector<float>> shards(plan.shards());
        plan.run(batch, [&](int, int64_t index, const Batch& shard) {
          shards[index] = shard.values.to_vector<float>();
        });
        std::vector<float> joined;
        for (const auto& shard : shards) {
          EXPECT_FALSE(shard.empty());
          joined.insert(joined.end(), shard.begin(), shard.end());
        }
        EXPECT_EQ(joined, batch.values.to_vector<float>());
      }
    }
  }
}

TEST_F(TrainerTest, ShardingDoesNotChangeTheGradient) {
  for (const int64_t size : {1, 71}) {
    const Batch batch = synthetic_batch(size, 1);
    const auto gradients_on = [&](int threads) {
      const ScopedThreads scope(threads);
      return evaluator().gradients(batch);
    };
    const NamedTensors want = gradients_on(1);
    for (const auto& [path, got] : gradients_on(3)) EXPECT_TRUE(near(got, want.at(path), 1e-5));
  }
}

TEST_F(TrainerTest, CompactAndDenseBatchesAgree) {
  const Batch compact = synthetic_batch(5, 1);
  const NamedTensors want = evaluator().outputs({compact.dense(), compact.values});
  for (const auto& [name, got] : evaluator().outputs(compact)) {
    EXPECT_TRUE(identical(got, want.at(name))) << name;
  }
}

TEST_F(TrainerTest, OverfitsOneBatch) {
  for (const DType dtype : {DType::kF32, DType::kBF16}) {
    model.compute_dtype = dtype;
    Trainer run = trainer();
    const Batch batch = synthetic_batch(4, 1);
    const double first = run.step(batch).scores.loss;
    for (int i = 0; i < 40; ++i) run.step(batch);
    EXPECT_LT(run.step(batch).scores.loss, 0.9 * first);
  }
}

TEST_F(TrainerTest, AWarmStepTakesNoMemoryFromTheSystem) {
  Trainer run = trainer();
  const Batch batch = synthetic_batch(40, 1);
  for (int i = 0; i < 3; ++i) run.step(batch);
  const int64_t before = host_system_allocations();
  run.step(batch);
  EXPECT_EQ(host_system_allocations(), before);
}

TEST_F(TrainerTest, APositionWithANaNTargetHasNoLossFromThatTerm) {
  Batch batch = synthetic_batch(3, 1);
  const auto clean = evaluator().outputs(batch).at("loss/value/winner").to_vector<float>();
  std::fill_n(batch.values.mutable_values<float>().begin(), kValueRows * 3, kNaN);

  const NamedTensors outputs = evaluator().outputs(batch);
  EXPECT_THAT(outputs.at("loss/value/winner").to_vector<float>(),
              ::testing::ElementsAre(0, clean[1], clean[2]));
  EXPECT_EQ(outputs.at("loss/movesleft/main").to_vector<float>()[0], 0);
  Config config;
  config.training = training;
  // The means are those of the two other positions.
  const Scores scores = test_scores(config, evaluator(), batch);
  const Scores others = test_scores(config, evaluator(), batch.slice(1, 3));
  EXPECT_NEAR(scores.terms.at("value/winner"), (clean[1] + clean[2]) / 2, 1e-5);
  for (const char* tag : {"Value Accuracy", "Moves Left Mean Error"}) {
    EXPECT_NEAR(scores.accuracies.at(tag), others.accuracies.at(tag), 1e-3) << tag;
  }
  const StepResult result = trainer().step(batch);
  EXPECT_FALSE(result.skipped);
  EXPECT_TRUE(std::isfinite(result.gradient_norm));
}

TEST_F(TrainerTest, WithoutAResultAMixedTargetIsTheSearchsValue) {
  Batch batch = synthetic_batch(2, 1);
  const auto first_loss = [&](float q_ratio) {
    for (HeadLossSpec& term : training.losses.heads) term.q_ratio = q_ratio;
    return evaluator().outputs(batch).at("loss/value/winner").to_vector<float>().at(0);
  };
  const float of_best = first_loss(1);
  std::fill_n(batch.values.mutable_values<float>().begin(), 3, kNaN);
  EXPECT_NEAR(first_loss(1), of_best, 1e-5);
  EXPECT_NEAR(first_loss(0.5F), of_best, 1e-5);
  EXPECT_EQ(first_loss(0), 0);
}

TEST_F(TrainerTest, ANonFiniteStepChangesNothing) {
  training.swa = {.period_steps = 1, .num_averages = 10};
  Trainer run = trainer();
  Batch batch = synthetic_batch(3, 1);
  run.step(batch);
  const TrainingState before = run.state();

  std::get<CompactPositions>(batch.positions).plane_values = Tensor::full({3, kPlanes}, kNaN);
  const StepResult result = run.step(batch);
  EXPECT_TRUE(result.skipped);
  EXPECT_THAT(result.first_bad_parameter, ::testing::StartsWith("embedding/"));
  const TrainingState after = run.state();
  EXPECT_EQ(after.step, 1);
  EXPECT_EQ(after.average_count, before.average_count);
  const NamedTensors leaves = named_leaves(after);
  EXPECT_EQ(leaves.size(), 4 * before.parameters.size());
  for (const auto& [path, tensor] : named_leaves(before)) {
    EXPECT_TRUE(identical(leaves.at(path), tensor)) << path;
  }
}

TEST_F(TrainerTest, SteppingAheadGivesTheSameBitsAcrossSkipsAndEpochs) {
  training.steps_per_epoch = 3;
  training.schedule = {{{.durations = {8, 0},
                         .rates = {0.001F, 0.01F},
                         .transitions = {RateSchedule::Transition::kLinear}}}};
  training.swa = {.period_steps = 2, .num_averages = 10};
  Trainer waiting = trainer();
  Trainer ahead = trainer();
  std::optional<StepResult> want;
  for (int i = 0; i < 8; ++i) {
    Batch batch = synthetic_batch(2, i);
    if (i == 1 || i == 3 || i == 4) {
      std::get<CompactPositions>(batch.positions).plane_values = Tensor::full({2, kPlanes}, kNaN);
    }
    const std::optional<StepResult> got = ahead.step_ahead(batch);
    ASSERT_EQ(got.has_value(), want.has_value());
    if (got) {
      EXPECT_EQ(std::tie(got->rate, got->skipped, got->ended_epoch),
                std::tie(want->rate, want->skipped, want->ended_epoch));
    }
    want = waiting.step(batch);
  }
  EXPECT_THROW(ahead.state(), std::logic_error);
  EXPECT_EQ(ahead.finish().scores.loss, want->scores.loss);
  EXPECT_EQ(ahead.step_count(), 5);
  for (const auto part : {&TrainingState::parameters, &TrainingState::average}) {
    const NamedTensors got = ahead.state().*part;
    const NamedTensors wanted = waiting.state().*part;
    for (const auto& [path, tensor] : wanted) {
      EXPECT_TRUE(identical(got.at(path), tensor)) << path;
    }
  }
}

TEST_F(TrainerTest, NamesAMovesLeftHeadThatIsClampedForTheWholeBatch) {
  const Batch batch = synthetic_batch(3, 1);
  parameters["movesleft_heads/main/out/bias"] = Tensor::full({1}, 100);
  EXPECT_THAT(trainer().step(batch).clamped_heads, ::testing::IsEmpty());
  parameters["movesleft_heads/main/out/bias"] = Tensor::full({1}, -100);
  EXPECT_THAT(trainer().step(batch).clamped_heads, ::testing::ElementsAre("main"));
}

}  // namespace
}  // namespace tabiya::leela
