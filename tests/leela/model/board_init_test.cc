#include "tabiya/leela/model/board_init.h"

#include <gmock/gmock.h>

#include <cmath>

#include "tabiya/chess/types.h"
#include "tabiya/engine/base/error.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/leela/model/network.h"
#include "tabiya/leela/model/parameters.h"
#include "tests/leela/older_models.h"
#include "tests/leela/small_model.h"
#include "tests/support/shared_data.h"
#include "tests/support/tensors.h"

namespace tabiya::leela {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatEq;

ModelSpec tiny() { return load_config(testing::source_dir() / "configs/tiny.textproto").model; }

int square(const char* name) { return chess::parse_square(name).value(); }

TEST(BoardInit, KeepsTheShapesOfAnyModelAndFollowsTheSeed) {
  std::vector<ModelSpec> models = {tiny(), testing::small_model(), testing::small_model()};
  models.back().encoder()->smolgen.reset();
  for (const std::string& text : kOlderModels) {
    if (text != kSmallEarlyTransformer) models.push_back(older_config(text).model);
  }
  for (const ModelSpec& model : models) {
    const NamedTensors weights = board_aware_parameters(model, 1);
    EXPECT_EQ(count_parameters(weights), count_parameters(parameter_outline(model)));
    const NamedTensors again = board_aware_parameters(model, 1);
    for (const auto& [path, weight] : weights)
      EXPECT_TRUE(testing::identical(again.at(path), weight)) << path;
    const std::string first =
        model.tower() != nullptr ? "input/conv2d/kernel" : "embedding/embedding/kernel";
    EXPECT_FALSE(testing::identical(board_aware_parameters(model, 2).at(first), weights.at(first)));

    const Outputs outputs = Network::from(model, weights)(synthetic_batch(2, 1));
    for (const double logit : testing::doubles(outputs.policy.at("vanilla")))
      ASSERT_TRUE(std::isfinite(logit));
  }
}

TEST(BoardInit, TheFeaturesOfASquareCountItsAttackers) {
  const auto kernel =
      board_aware_parameters(tiny(), 1).at("embedding/preprocess/kernel").to_vector<float>();
  const auto features = [&](int plane, const char* from, const char* to) {
    const auto first =
        kernel.begin() + ((int64_t{12} * square(from) + plane) * 64 + square(to)) * 8;
    return std::vector(first, first + 8);
  };
  constexpr int kTheirs = 6;
  EXPECT_THAT(features(chess::kPawn, "e4", "d5"), ElementsAre(0, 0, 0, 0, 1, 0, 0, 0));
  EXPECT_THAT(features(kTheirs + chess::kPawn, "e4", "d3"), ElementsAre(1, 0, 0, 0, 0, 0, 0, 0));
  EXPECT_THAT(features(kTheirs + chess::kPawn, "e4", "d5"), ::testing::Each(0));
  EXPECT_THAT(features(kTheirs + chess::kBishop, "c8", "f5"),
              ElementsAre(0, 0, FloatEq(0.49F), 0, 0, 0, 0, 0));
  EXPECT_THAT(features(kTheirs + chess::kKing, "e8", "c7"), ElementsAre(0, 0, 0, 0, 0, 0, 1, 0));
}

TEST(BoardInit, HeadsLookAlongRaysAndAtKnightMovesWhateverThePosition) {
  const ModelSpec model = tiny();
  const Network network = Network::from(model, board_aware_parameters(model, 1));
  const Smolgen& smolgen = *std::get<Transformer>(network.body).blocks[0].mha.smolgen;
  const auto biases =
      smolgen(random_normal(RandomKey(1), {1, 64, 8}), 4, *smolgen.generator).to_vector<float>();
  const auto seen_from_g6 = [&](int head) {
    std::vector<std::string> names;
    for (int to = 0; to < 64; ++to) {
      if (biases[(64 * head + square("g6")) * 64 + to] > 2) names.push_back(chess::square_name(to));
    }
    return names;
  };
  EXPECT_THAT(seen_from_g6(0), ElementsAre("g7", "g8"));
  EXPECT_THAT(seen_from_g6(1), ElementsAre("h7"));
  EXPECT_THAT(seen_from_g6(2), ElementsAre("f7", "e8"));
  EXPECT_THAT(seen_from_g6(3), ElementsAre("f4", "h4", "e5", "e7", "f8", "h8"));
}

TEST(BoardInit, AResNetsValueHeadStartsAlikeOnAllSquares) {
  const Tensor kernel =
      board_aware_parameters(older_config(kSmallTower).model, 1).at("value/dense1/kernel");
  const auto row = [&](int64_t channel, int64_t place) {
    return slice(kernel, 0, 64 * channel + place, 64 * channel + place + 1).to_vector<float>();
  };
  EXPECT_EQ(row(1, square("a1")), row(1, square("h8")));
  EXPECT_NE(row(1, square("a1")), row(0, square("a1")));
}

TEST(BoardInit, AnEarlyTransformerIsRefused) {
  EXPECT_TRUE(
      older_config(kSmallTower, {"training.board_aware_init=true"}).training.board_aware_init);
  EXPECT_THROW(older_config(kSmallEarlyTransformer, {"training.board_aware_init=true"}), Error);
}

}  // namespace
}  // namespace tabiya::leela
