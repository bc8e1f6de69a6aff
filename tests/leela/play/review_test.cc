#include "tabiya/leela/play/review.h"

#include <gmock/gmock.h>

#include <cmath>

namespace tabiya::leela {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;

/// Each record has two moves, of which the likelier has the share `top`.
Game game_with_values(const std::vector<float>& first_movers_values, float top = 0.5F) {
  Game game;
  for (const float q : first_movers_values) {
    Record& record = game.emplace_back();
    record.orig.q = game.size() % 2 == 1 ? q : -q;
    record.policy.entries = {{0, top}, {1, 1 - top}};
  }
  return game;
}

auto near(float value) { return FloatNear(value, 1e-5F); }

TEST(Review, LooksHardestAroundASwingOfTheValue) {
  EXPECT_THAT(
      review_chances(game_with_values({0, 0, 0, 0.2F, 0.2F, 0.2F}), 0),
      ElementsAre(near(0.2F), near(0.56F), near(0.56F), near(0.38F), near(0.56F), near(0.56F)));
}

TEST(Review, CountsTheResultAsTheLastValue) {
  // The first mover is winning. The second moves last, and either loses or draws.
  EXPECT_THAT(review_chances(game_with_values({1, 1}), -1), ElementsAre(near(0.2F), near(0.2F)));
  EXPECT_THAT(review_chances(game_with_values({1, 1}), 0), ElementsAre(1, 1));
}

TEST(Review, SeldomSearchesWhereThePolicyHasNoDoubt) {
  EXPECT_THAT(review_chances(game_with_values({0, 1}, 1), 0), ElementsAre(0.05F, 0.05F));
}

TEST(Review, ATargetIsTheSharpenedPriorTiltedByTheAdvantages) {
  const auto soft = [](float share) { return std::pow(share, 1 / kReviewSoftening); };
  SearchResult search = {.moves = {{.visits = 3, .prior = soft(0.2F), .value = {.q = 0.4F}},
                                   {.visits = 1, .prior = soft(0.6F), .value = {.q = 0}},
                                   {.visits = 0, .prior = soft(0.2F), .value = {.q = -1}}}};
  set_review_targets(search, 10);
  // The policy's mean over the visited moves is 0.1.
  const float total = 0.2F * std::exp(3.0F) + 0.6F * std::exp(-1.0F) + 0.2F;
  EXPECT_NEAR(search.moves[0].target, 0.2F * std::exp(3.0F) / total, 1e-6);
  EXPECT_NEAR(search.moves[1].target, 0.6F * std::exp(-1.0F) / total, 1e-6);
  EXPECT_NEAR(search.moves[2].target, 0.2F / total, 1e-6);
}

TEST(Review, AMateBeatsAMoveThatIsOnlySureToWin) {
  SearchResult search = {
      .moves = {{.visits = 1, .prior = 0.5F, .value = {.q = 1}, .proof = Proof::kWin, .mate = 1},
                {.visits = 1, .prior = 0.5F, .value = {.q = 1}}}};
  set_review_targets(search, 10);
  EXPECT_NEAR(search.moves[0].target / search.moves[1].target, std::exp(1.0), 1e-4);
}

}  // namespace
}  // namespace tabiya::leela
