// Lookahead, Muon, a teacher, and the losses that upstream lacks.

#include <algorithm>
#include <cmath>
#include <functional>

#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/ops/reduce.h"
#include "tabiya/engine/ops/softmax.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/train/evaluator.h"
#include "tabiya/leela/train/teacher.h"
#include "tabiya/leela/train/trainer.h"
#include "tests/leela/older_models.h"
#include "tests/leela/train/tolerances.h"
#include "tests/support/temp_dir.h"

namespace tabiya::leela {
namespace {

const std::string kKernel = "value/dense1/kernel";

TrainingState trained(const Config& config, int steps, TrainingState state = {}) {
  if (state.parameters.empty()) state.parameters = initial_parameters(config.model, 1);
  Trainer trainer(config.model, config.training, state);
  while (trainer.step_count() < steps) trainer.step(synthetic_batch(4, trainer.step_count()));
  return trainer.state();
}

void expect_resumes_exactly(const Config& config) {
  expect_outputs(trained(config, 13, trained(config, 8)).parameters, trained(config, 13).parameters,
                 0);
}

TEST(Lookahead, GoesHalfWayAtEverySixthStep) {
  const Config plain = older_config(kSmallTower);
  const Config config = older_config(kSmallTower, {"training.optimizer.sgd.lookahead=true"});
  const auto kernel = [](const Config& of, int steps) {
    return trained(of, steps).parameters.at(kKernel);
  };
  EXPECT_EQ(distance(kernel(config, 5), kernel(plain, 5)).largest, 0);
  EXPECT_LT(distance(kernel(config, 6), (kernel(plain, 0) + kernel(plain, 6)) / 2).largest, 1e-7);
  expect_resumes_exactly(config);
}

TEST(MuonTraining, TakesOnlyTheChosenMatrices) {
  const Config config = older_config(
      kSmallTower,
      {"training.optimizer={ nadamw { beta_1: 0.9 beta_2: 0.98 epsilon: 1e-7 } muon { selector { "
       "rule { match: 'residual_*/**' include: true } } } }"});
  const TrainingState state = trained(config, 1);
  EXPECT_FALSE(state.slots.at("second_moment").contains("residual_1/1/conv2d/kernel"));
  EXPECT_TRUE(state.slots.at("second_moment").contains("residual_1/1/bn/beta"));
  EXPECT_TRUE(state.slots.at("second_moment").contains(kKernel));
  expect_resumes_exactly(config);
}

TEST(RateGroups, TheFirstThatSelectsAWeightScalesItsStep) {
  const std::string muon =
      "training.optimizer={ nadamw { beta_1: 0.9 beta_2: 0.98 epsilon: 1e-7 } muon { selector { "
      "rule { match: 'residual_*/**' include: true } } } }";
  const auto group = [](const std::string& selector, const std::string& factor) {
    return "{ selector { rule { match: '" + selector + "' include: true } } lr_factor: " + factor +
           " }";
  };
  const std::string groups = "training.optimizer.lr_group=";
  const Config config = older_config(
      kSmallTower,
      {muon, groups + "[" + group("value/**", "4") + ", " + group("**/kernel", "0.5") + "]"});
  const NamedTensors first = trained(config, 0).parameters;
  const NamedTensors plain = trained(older_config(kSmallTower, {muon}), 1).parameters;
  const NamedTensors scaled = trained(config, 1).parameters;
  const std::map<std::string, double> factors = {
      {kKernel, 4}, {"residual_1/1/conv2d/kernel", 0.5}, {"residual_1/1/bn/beta", 1}};
  for (const auto& [path, factor] : factors) {
    const Tensor step = plain.at(path) - first.at(path);
    EXPECT_GT(distance(plain.at(path), first.at(path)).largest, 1e-4) << path;
    EXPECT_LT(distance(scaled.at(path), first.at(path) + factor * step).largest, 1e-6) << path;
  }
  expect_resumes_exactly(config);
  EXPECT_THROW(older_config(kSmallTower, {groups + group("**", "0")}), Error);
}

TEST(Teacher, MixesItsOpinionsIntoTheTargets) {
  const tabiya::testing::TempDir dir;
  const ModelSpec model = older_config(kSmallTower).model;
  save_net(dir / "teacher.pb", {model, initial_parameters(model, 2)});
  Batch batch = synthetic_batch(3, 1);
  // The first position is from a forfeited game.
  std::fill_n(batch.values.mutable_values<float>().begin(), kValueRows * 3, NAN);
  const NamedTensors own =
      Evaluator(model, {}, load_net(dir / "teacher.pb").net.parameters).outputs(batch);
  const Batch taught = Teacher({.net = dir / "teacher.pb", .policy_share = 0.25F, .value_share = 1},
                               older_config(kSmallEarlyTransformer).model, {})
                           .teach(batch);
  const Tensor legal = less_equal(0, batch.probabilities());
  const Tensor policy = softmax(where(legal, own.at("policy/vanilla"), -1e30));
  const Tensor wdl = softmax(own.at("value/winner/wdl"));
  const Tensor result = pick(taught.values, 1, 0);
  expect_outputs(
      {{"policy", taught.probabilities()}, {"q", pick(result, 1, 0)}, {"m", pick(result, 1, 2)}},
      {{"policy", where(legal, 0.75 * batch.probabilities() + 0.25 * policy, -1)},
       {"q", pick(wdl, 1, 0) - pick(wdl, 1, 2)},
       {"m", pick(own.at("movesleft/main"), 1, 0)}},
      1e-6);
}

TEST(Teacher, ItsShareOfThePolicyGrowsAsMenLeaveTheBoard) {
  const tabiya::testing::TempDir dir;
  const ModelSpec model = older_config(kSmallTower).model;
  save_net(dir / "teacher.pb", {model, initial_parameters(model, 2)});
  Batch batch = synthetic_batch(3, 1);
  auto& positions = std::get<CompactPositions>(batch.positions);
  std::ranges::fill(positions.plane_values.mutable_values<float>(), 1.0F);
  const auto masks = positions.plane_masks.mutable_values<int64_t>();
  std::ranges::fill(masks, 0);
  for (const auto& [row, men] : {std::pair(0, 32), {1, 27}, {2, 10}})
    masks[row * kPlanes + 11] = (int64_t{1} << men) - 1;
  const auto change = [&](float share, std::optional<float> in_opening) {
    const Teacher teacher({dir / "teacher.pb", share, 0, in_opening}, model, {});
    return teacher.teach(batch).probabilities() - batch.probabilities();
  };
  const Tensor shares = Tensor::from(std::vector{0.2F, 0.4F, 0.6F}, {3, 1});
  expect_outputs({{"policy", change(0.6F, 0.2F)}}, {{"policy", shares * change(1, std::nullopt)}},
                 1e-6);
}

/// Returns the first position's legal moves' shares of softmax(x), in double precision.
std::vector<double> legal_shares(const Batch& batch, const std::function<double(int move)>& x) {
  const std::vector<float> stored = batch.probabilities().to_vector<float>();
  std::vector<double> shares;
  double total = 0;
  for (int move = 0; move < kMoves; ++move) {
    if (stored[move] >= 0) total += shares.emplace_back(std::exp(x(move)));
  }
  for (double& share : shares) share /= total;
  return shares;
}

TEST(Losses, ReverseKlIsThePolicysDivergenceFromTheSoftenedTarget) {
  const Config config = older_config(kSmallTower, {"training.losses.policy[0].type=REVERSE_KL",
                                                   "training.losses.policy[0].illegal_moves=MASK",
                                                   "training.losses.policy[0].temperature=2"});
  const Batch batch = synthetic_batch(1, 1);
  const NamedTensors got =
      Evaluator(config.model, config.training.losses, initial_parameters(config.model, 1))
          .outputs(batch);
  const std::vector<float> logits = got.at("policy/vanilla").to_vector<float>();
  const std::vector<float> stored = batch.probabilities().to_vector<float>();
  const std::vector<double> own = legal_shares(batch, [&](int move) { return logits[move]; });
  const std::vector<double> target =
      legal_shares(batch, [&](int move) { return std::log(stored[move]) / 2; });
  double divergence = 0;
  for (size_t i = 0; i < own.size(); ++i) divergence += own[i] * std::log(own[i] / target[i]);
  EXPECT_NEAR(got.at("loss/policy/vanilla").to_vector<float>()[0], divergence, 1e-4);
  // Illegal moves put no NaN into the gradients.
  expect_resumes_exactly(config);
  EXPECT_TRUE(std::isfinite(sum(trained(config, 2).parameters.at(kKernel)).to_vector<float>()[0]));
  EXPECT_THROW(older_config(kSmallTower, {"training.losses.policy[0].type=REVERSE_KL"}), Error);
}

TEST(Losses, OfTheReplyAndOfTheSquaredScore) {
  const Config config = older_config(kSmallTower, {"training.losses.policy[0].opponent_reply=true",
                                                   "training.losses.value[0].squared_error=true"});
  Batch batch = synthetic_batch(2, 1);
  batch.replies = Tensor::from(std::vector<int32_t>{7, -1}, {2, 1});
  const NamedTensors got =
      Evaluator(config.model, config.training.losses, initial_parameters(config.model, 1))
          .outputs(batch);
  const Tensor wdl = softmax(got.at("value/winner/wdl"));
  const float surprise = -log_softmax(got.at("policy/vanilla")).to_vector<float>()[7];
  expect_outputs(
      {{"reply", got.at("loss/policy/vanilla")}, {"value", got.at("loss/value/winner")}},
      {{"reply", Tensor::from(std::vector{surprise, 0.0F}, {2})},
       {"value", square(pick(wdl, 1, 0) - pick(wdl, 1, 2) - pick(pick(batch.values, 1, 0), 1, 0))}},
      1e-6);
}

}  // namespace
}  // namespace tabiya::leela
