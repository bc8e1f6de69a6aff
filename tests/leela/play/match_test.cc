#include "tabiya/leela/play/match.h"

#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "tabiya/chess/ending.h"
#include "tabiya/chess/fen.h"
#include "tabiya/leela/model/parameters.h"
#include "tests/leela/small_model.h"
#include "tests/support/shared_data.h"

namespace tabiya::leela {
namespace {

Net fresh_net(uint64_t seed) {
  return {testing::small_model(), initial_parameters(testing::small_model(), seed)};
}

TEST(MatchScore, TheIntervalComesFromThePairs) {
  MatchScore score;
  for (int i = 0; i < 500; ++i) {
    score.add_pair(2, 2);
    score.add_pair(2, 0);
  }
  EXPECT_EQ(score.share(), 0.75);
  EXPECT_NEAR(score.elo(0.75), 190.85, 0.01);
  // The pairs' deviation is a quarter.
  EXPECT_NEAR(score.interval().first, 0.75 - 1.96 * 0.25 / std::sqrt(1000), 1e-3);
  EXPECT_NEAR(score.interval().second, 0.75 + 1.96 * 0.25 / std::sqrt(1000), 1e-3);
  EXPECT_TRUE(std::isfinite(score.elo(1)));
}

TEST(Match, ANetDrawsLevelWithItselfFromDistinctOpenings) {
  std::set<std::string> openings;
  const auto check = [&](const PlayedGame& game) {
    chess::History history;
    for (const chess::Move move : game.moves) history.play(move);
    openings.insert(chess::to_fen(history.position(8)));
    EXPECT_EQ(chess::ending_of(history).value_or(chess::Ending{"length"}).cause, game.ending);
  };
  const MatchScore score = play_match(fresh_net(1), fresh_net(1), {.games = 20, .on_game = check});
  EXPECT_EQ(score.games(), 20);
  EXPECT_EQ(score.share(), 0.5);
  EXPECT_EQ(openings.size(), 10U);
}

TEST(Match, MaiaBeatsAFreshNetEitherWay) {
  SKIP_WITHOUT_SHARED();
  const Net maia = load_net(testing::shared_dir() / "data/nets/maia-1900.pb.gz").net;
  EXPECT_GT(play_match(maia, fresh_net(1), {.games = 20}).interval().first, 0.6);
  EXPECT_LT(play_match(fresh_net(1), maia, {.games = 2, .by_value = true}).share(), 0.5);
}

}  // namespace
}  // namespace tabiya::leela
