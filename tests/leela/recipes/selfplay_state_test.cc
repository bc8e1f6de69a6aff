#include "tabiya/leela/recipes/selfplay_state.h"

#include <gmock/gmock.h>

#include "tabiya/engine/io/file.h"
#include "tests/support/shared_data.h"
#include "tests/support/temp_dir.h"

namespace tabiya::leela {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr SelfPlayTally kRound = {.games = 100, .positions = 10'000};

SelfPlayState with_rounds(size_t count) { return {.rounds = {count, {.games = kRound}}}; }

TEST(SelfPlayState, TheWindowHoldsAllGamesAtFirstAndThenGrowsSlowly) {
  EXPECT_EQ(with_rounds(4).window_start(kRound, 50'000, INT64_MAX), 1);
  // Of 800,000 positions it holds 50,000 (1 + 0.4 (8 - 1) / 0.75), which takes 24 rounds.
  EXPECT_EQ(with_rounds(79).window_start(kRound, 50'000, INT64_MAX), 80 - 23);
  EXPECT_EQ(with_rounds(79).window_start(kRound, 50'000, 250), 78);
}

TEST(SelfPlayState, AStallTakesManyRoundsWithoutAGain) {
  SelfPlayState state = with_rounds(60);
  for (size_t i = 0; i < 60; ++i) state.rounds[i].elo.value = 2.0 * i + (i % 2 == 0 ? 25 : -25);
  EXPECT_EQ(state.stalled_rounds(), 0);
  for (size_t i = 30; i < 60; ++i) state.rounds[i].elo.value = 60;
  EXPECT_EQ(state.stalled_rounds(), 30);
  EXPECT_EQ(with_rounds(10).stalled_rounds(), 0);
}

TEST(SelfPlayState, DrawsAloneAreNoCollapse) {
  SelfPlayState state = with_rounds(20);
  EXPECT_FALSE(state.has_collapsed());
  for (SelfPlayRound& round : state.rounds) round.games.draws = 95;
  EXPECT_TRUE(state.has_collapsed());
  state.rounds.back().games.net_q_squares = 10'000 * 40'000;  // The values spread by 0.2.
  EXPECT_FALSE(state.has_collapsed());
}

TEST(Elo, LeadsAddAndSoDoTheirVariances) {
  MatchScore score;
  for (int i = 0; i < 50; ++i) score.add_pair(2, i % 2 == 0 ? 2 : 0);
  const Elo alone = Elo().plus(score);
  EXPECT_NEAR(alone.value, 190.8, 0.1);
  const Elo twice = alone.plus(score);
  EXPECT_NEAR(twice.value, 2 * alone.value, 1e-9);
  EXPECT_NEAR(twice.high - twice.low, std::sqrt(2) * (alone.high - alone.low), 1e-9);
}

TEST(SelfPlayState, Format1OpensAndOthersAreRefused) {
  const SelfPlayState state = SelfPlayState::read(tabiya::testing::fixture("selfplay-1")).value();
  EXPECT_EQ(state.start, "tiny");
  EXPECT_EQ(state.settings,
            (SelfPlaySettings{.nodes = 2, .chess960 = true, .min_value_range = 0.25}));
  EXPECT_EQ(state.last().step, 2);
  const tabiya::testing::TempDir dir;
  for (const auto& [text, cause] : {std::pair(R"({"format": 2})", "newer format"),
                                    {R"({"format": 1})", "is damaged"},
                                    {"", "is damaged"}}) {
    write_file(dir / "selfplay.json", text);
    EXPECT_THAT([&] { SelfPlayState::read(dir.path()); }, ThrowsMessage<Error>(HasSubstr(cause)));
  }
}

}  // namespace
}  // namespace tabiya::leela
