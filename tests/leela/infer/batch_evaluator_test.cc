#include "tabiya/leela/infer/batch_evaluator.h"

#include <gmock/gmock.h>

#include <thread>

#include "tabiya/engine/backends/cpu/simd/simd.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/leela/infer/calibration.h"
#include "tabiya/leela/infer/evaluation.h"
#include "tabiya/leela/infer/planned_outputs.h"
#include "tabiya/leela/netfile/net_file.h"
#include "tabiya/leela/train/evaluator.h"
#include "tests/leela/infer/accuracy.h"
#include "tests/leela/infer/models.h"
#include "tests/support/gpu.h"
#include "tests/support/shared_data.h"

namespace tabiya::leela {
namespace {

using ::testing::FloatNear;
using ::testing::Pointwise;

std::vector<NetInput> positions_for(const Predictor& predictor, int count) {
  BatchEvaluator player(predictor, 1);
  return self_play_positions(player, {predictor.model().input_format}, count);
}

/// Every number of each position's result.
std::vector<float> results_of(BatchEvaluator& evaluator, std::span<const NetInput> inputs) {
  evaluator.clear();
  for (const NetInput& input : inputs) evaluator.add(input.planes, input.indices);
  evaluator.run();
  std::vector<float> all;
  for (int i = 0; i < evaluator.size(); ++i) {
    const auto [q, d, moves_left, logits] = evaluator.result(i);
    EXPECT_EQ(logits.size(), inputs[i].indices.size());
    all.insert(all.end(), {q, d, moves_left});
    all.insert(all.end(), logits.begin(), logits.end());
  }
  return all;
}

Config tiny_config() { return load_config(testing::source_dir() / "configs/tiny.textproto"); }

TEST(BatchEvaluator, InF32GivesThePredictorsResultsForEveryMoveOfEveryModel) {
  std::vector<ModelSpec> models = every_kind_of_model();
  models.push_back(tiny_config().model);
  for (const ModelSpec& model : models) {
    for (const bool wants_policy : {true, false}) {
      const Predictor predictor(model, random_parameters(model),
                                {.heads = {.policy = wants_policy}});
      std::vector<NetInput> inputs = positions_for(predictor, 21);
      for (int move = 0; move < kMoves; ++move) inputs[move % 20].indices.push_back(move);
      inputs.back().indices.clear();
      BatchEvaluator planned(predictor, 21), plain(predictor, nullptr, 21);
      const std::vector<float> got = results_of(planned, inputs), want = results_of(plain, inputs);
      ASSERT_EQ(got.size(), want.size());
      for (size_t i = 0; i < got.size(); ++i)
        ASSERT_NEAR(got[i], want[i], 1e-4 * (1 + std::abs(want[i]))) << i;
    }
  }
}

TEST(BatchEvaluator, GivesAPositionTheSameBitsInAnyBatchAndOnAnyThread) {
  for (const ModelSpec& model : {tiny_config().model, older_config(kSmallTower).model}) {
    const Predictor predictor(model, random_parameters(model), {.precision = Precision::kAuto});
    const std::vector<NetInput> inputs = positions_for(predictor, 35);
    const auto in_batches_of = [&](size_t size) {
      BatchEvaluator evaluator(predictor, static_cast<int>(size));
      std::vector<float> all;
      for (size_t first = 0; first < inputs.size(); first += size) {
        std::ranges::copy(results_of(evaluator, {&inputs[first], size}), std::back_inserter(all));
      }
      return all;
    };
    std::vector<float> fives, whole;
    {
      const std::jthread first([&] { fives = in_batches_of(5); });
      const std::jthread second([&] { whole = in_batches_of(35); });
    }
    EXPECT_EQ(in_batches_of(1), whole);
    EXPECT_EQ(fives, whole);
  }
}

TEST(BatchEvaluator, ServesEvaluateWithAutoPrecision) {
  const ModelSpec model = older_config(kSmallTower).model;
  const NamedTensors parameters = initial_parameters(model, 1);
  const std::vector<chess::History> games(3);
  const Evaluation want = evaluate(Predictor(model, parameters), games).back();
  const Evaluation got =
      evaluate(Predictor(model, parameters, {.precision = Precision::kAuto}), games).back();
  EXPECT_NEAR(got.value->q, want.value->q, 1e-3);
  EXPECT_NEAR(*got.moves_left, *want.moves_left, 1e-3);
  ASSERT_EQ(got.policy.size(), 20);
  for (size_t i = 0; i < 20; ++i) {
    EXPECT_EQ(got.policy[i].move, want.policy[i].move);
    EXPECT_NEAR(got.policy[i].p, want.policy[i].p, 1e-4);
  }
}

TEST(StandInBatchEvaluator, RunsOnAGpuInF16) {
  const ModelSpec model = testing::small_model();
  const NamedTensors parameters = initial_parameters(model, 1);
  const Predictor cpu(model, parameters);
  const Predictor gpu(model, parameters,
                      {.device = testing::stand_in_gpu(), .precision = Precision::kAuto});
  EXPECT_EQ(gpu.arithmetic(), "f16");
  const std::vector<NetInput> inputs = positions_for(cpu, 2);
  BatchEvaluator exact(cpu, 2), rounded(gpu, 2);
  EXPECT_THAT(results_of(rounded, inputs), Pointwise(FloatNear(2e-2), results_of(exact, inputs)));
}

/// Returns the arithmetic that Precision::kAuto took.
std::string expect_same_choices(const Net& net) {
  const Predictor fast(net.model, net.parameters, {.precision = Precision::kAuto});
  // The portable kernels are ten times slower.
  const size_t count = cpu::simd::instruction_set() != "portable" ? 10'000 : 500;
  const auto [same_choices, mean_q_error] = testing::agreement(
      fast, Predictor(net.model, net.parameters),
      testing::positions_in(testing::shared_dir() / "data/people/strong-players.pgn.xz",
                            {net.model.input_format}, count));
  EXPECT_GE(same_choices, 0.99);
  EXPECT_LE(mean_q_error, 0.005);
  return std::string(fast.arithmetic());
}

std::string fine_type() { return cpu::simd::has_fast_int16() ? "int16" : "f32"; }

/// The tiny preset at half its widths, after 1,200 steps on data/demo.tar.
Net trained_transformer() { return load_net(testing::fixture("trained-transformer.pb.gz")).net; }

TEST(AutoPrecision, TakesF32ForANetThatIntegersWouldChange) {
  Net net = trained_transformer();
  const auto arithmetic = [&] {
    return std::string(
        Predictor(net.model, net.parameters, {.precision = Precision::kAuto}).arithmetic());
  };
  EXPECT_EQ(arithmetic(), fine_type());
  // One huge unit that nothing reads leaves no bits for the others in its row.
  for (auto& [path, tensor] : net.parameters) {
    if (path.ends_with("linear1/bias")) tensor.mutable_values<float>()[0] = 1e6;
    if (path.ends_with("linear2/kernel"))
      std::ranges::fill(tensor.mutable_values<float>().first(tensor.dim(1)), 0.0F);
  }
  EXPECT_EQ(arithmetic(), "f32");
}

TEST(PlannedOutputs, GiveTheLossesOfTheNetworkForEveryModel) {
  const Batch batch = synthetic_batch(19, 1);
  for (const ModelSpec& model : every_kind_of_model()) {
    const NamedTensors parameters = random_parameters(model);
    const Predictor predictor(model, parameters);
    EXPECT_EQ(plan_serves(model, default_losses(model).heads), model.policy_heads.size() == 1);
    const LossSpec losses = default_losses(predictor.model());
    Evaluator evaluator(model, losses, parameters);
    const Scores want = evaluator.score(batch);
    evaluator.score_with(predictor);
    const Scores got = evaluator.score(batch);
    ASSERT_EQ(got.terms.size(), losses.heads.size());
    for (const auto& [key, loss] : got.terms)
      EXPECT_NEAR(loss, want.terms.at(key), 1e-4 * (1 + loss)) << key;
  }
}

TEST(AutoPrecisionGolden, KeepsMaiasChoices) {
  SKIP_WITHOUT_SHARED();
  const Net maia = load_net(testing::shared_dir() / "data/nets/maia-1900.pb.gz").net;
  EXPECT_EQ(expect_same_choices(maia), fine_type());
}

// In 8 bits this net would keep only 98.9% of its choices.
TEST(AutoPrecisionGolden, KeepsATrainedTransformersChoices) {
  SKIP_WITHOUT_SHARED();
  EXPECT_EQ(expect_same_choices(trained_transformer()), fine_type());
}

TEST(AutoPrecisionGolden, TakesEightBitsWhereSmallerBranchesBearThem) {
  SKIP_WITHOUT_SHARED();
  if (!cpu::simd::has_integer_dot()) GTEST_SKIP() << "the CPU has no 8-bit dot products";
  Net net = trained_transformer();
  for (auto& [path, tensor] : net.parameters) {
    if (path.ends_with("output_dense/kernel") || path.ends_with("linear2/kernel"))
      tensor = tensor * 0.1;
  }
  EXPECT_EQ(expect_same_choices(net), "int8");
}

}  // namespace
}  // namespace tabiya::leela
