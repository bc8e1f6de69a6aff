// The measurements of a personal net.

#include <gmock/gmock.h>

#include <cmath>

#include "tabiya/chess/moves.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/games/pgn/chronology.h"
#include "tabiya/leela/play/engine.h"
#include "tabiya/leela/recipes/comparison.h"
#include "tabiya/leela/recipes/human_fit.h"
#include "tests/leela/search/helpers.h"
#include "tests/leela/util/refusal.h"
#include "tests/support/temp_dir.h"

namespace tabiya::leela {
namespace {

using ::testing::ElementsAre;

std::vector<size_t> order_of(const std::vector<chess::PgnTags>& games) {
  Chronology chronology;
  for (const chess::PgnTags& tags : games) chronology.add(tags);
  return chronology.oldest_first();
}

TEST(Chronology, SortsByDateAndTimeAndFollowsTheFilesDirection) {
  const auto on = [](const char* date, const char* time = "") {
    return chess::PgnTags{{{"UTCDate", date}, {"UTCTime", time}}};
  };
  EXPECT_THAT(order_of({on("2024.01.02", "10:00:00"), on("2024.01.02", "9:30"), on("2025.??.??")}),
              ElementsAre(1, 0, 2));
  EXPECT_THAT(order_of({on("2024.01.01"), on("2024.01.02"), on("2024.01.02"), {}}),
              ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(order_of({on("2024.01.02"), on("2024.01.02"), on("2024.01.01")}),
              ElementsAre(2, 1, 0));
  EXPECT_THAT(order_of({{}, {}, {}}), ElementsAre(0, 1, 2));
}

/// Returns a decision in which the played move has that probability, and one other the rest.
Decision decision(const RecordedGame& game, int ply, double p) {
  return {&game, ply, {.policy = {{game.history.move(ply), 0, p}, {{0, 1}, 0, 1 - p}}}};
}

TEST(Comparison, TheIntervalTakesTheGameAsItsUnit) {
  RecordedGame game;
  for (int ply = 0; ply < 12; ++ply)
    game.history.play(chess::legal_moves(game.history.current())[0]);
  const RecordedGames games(10, game);
  // The second net is right throughout half of the games, and the first never.
  std::vector<Decision> before;
  std::vector<Decision> after;
  for (size_t i = 0; i < games.size(); ++i) {
    for (int ply = 0; ply < 12; ++ply) {
      before.push_back(decision(games[i], ply, 0.25));
      after.push_back(decision(games[i], ply, i % 2 == 0 ? 0.75 : 0.25));
    }
  }
  const std::vector<PhaseResult> phases = compare_by_phase(before, after);
  ASSERT_EQ(phases.size(), 3U);
  EXPECT_EQ(phases[1].positions, 100);
  EXPECT_EQ(phases[2].positions, 20);
  EXPECT_EQ(phases[0].move_match.after, 0.5);
  // The mean of ten values that are 0 or 1 has a standard error of 1/6, and t is 2.262.
  EXPECT_NEAR(phases[0].move_match.gain_low, 0.5 - 2.262 / 6, 1e-3);
  EXPECT_NEAR(phases[0].loss.before, std::log(4), 1e-9);

  // If all games gain in every other position, their agreement does not close the interval.
  for (Decision& one : after) one = decision(*one.game, one.ply, one.ply % 2 == 0 ? 0.75 : 0.25);
  EXPECT_NEAR(compare_by_phase(before, after)[0].move_match.gain_low,
              0.5 - 2.262 * 0.5 / std::sqrt(108), 1e-3);

  // Two games tell next to nothing, but no gain can be beyond 100 points.
  const PairedMeans two =
      compare(std::span(before).first(24), std::span(after).first(24), kAfterOpening)->move_match;
  EXPECT_EQ(two.gain_low, -1);
  EXPECT_EQ(two.gain_high, 1);
}

TEST(HumanFit, TheTemperatureIsLowerForAPlayerWhoErrsLess) {
  // The rook can mate, or go to a7. The net expects the mate in 70% of the games.
  const chess::Position position = chess::parse_fen("6k1/5ppp/8/8/8/8/8/R3K3 w - - 0 40");
  const chess::Move mate = chess::parse_uci("a1a8", position);
  const chess::Move miss = chess::parse_uci("a1a7", position);
  const auto judge = predictor_for(testing::fresh_net(), {});
  const auto temperature_for = [&](int misses) {
    RecordedGames games(200, {chess::History(position)});
    std::vector<Decision> decisions;
    for (RecordedGame& game : games) {
      game.history.play(std::ssize(decisions) < misses ? miss : mate);
      decisions.push_back({&game, 0, {.policy = {{mate, 0, 0.7}, {miss, 0, 0.3}}}});
    }
    return fit_human_level(decisions, *judge, *judge).temperature;
  };
  // At temperature t the odds of a miss are (3/7)^(1/t). The prior pulls a little towards 0.7.
  EXPECT_NEAR(temperature_for(18), std::log(3.0 / 7) / std::log(18.0 / 182), 0.02);
  EXPECT_GT(temperature_for(60), 0.8);
}

TEST(HumanFit, OnlyAPlayerBeyondEveryTemperatureGetsASearch) {
  // Of the three legal moves, one mates. A few nodes find it, and more cannot do better.
  const chess::Position position = chess::parse_fen("R3r1k1/5ppp/8/8/8/8/3P1P2/3NK3 w - - 0 40");
  const chess::Move mate = chess::parse_uci("a8e8", position);
  const chess::Move miss = chess::parse_uci("e1f1", position);
  const auto net = predictor_for(testing::fresh_net(), {});
  const auto fit_for = [&](int misses) {
    RecordedGames games(200, {chess::History(position)});
    std::vector<Decision> decisions;
    for (RecordedGame& game : games) {
      const int64_t i = std::ssize(decisions);
      game.history.play(i < misses ? miss : mate);
      const double p = i % 10 == 0 ? 0.4 : 0.7;
      decisions.push_back({&game, 0, {.policy = {{mate, 0, p}, {miss, 0, 1 - p}}}});
    }
    return fit_human_level(decisions, *net, *net);
  };
  EXPECT_EQ(fit_for(90).nodes, 1);
  const HumanFit strong = fit_for(4);
  EXPECT_GT(strong.nodes, 1);
  EXPECT_LE(strong.nodes, 16);
  EXPECT_FALSE(strong.error_ratio);
  EXPECT_FALSE(strong.is_too_weak);
}

TEST(PersonalReport, ReadsFormat1AndRefusesALaterOne) {
  const tabiya::testing::TempDir dir;
  EXPECT_FALSE(PersonalReport::read(dir.path()));
  const std::string rest = R"(, "base": "maia.pb.gz", "step": 9, "best_step": 8,
    "trained_share": 0.8, "games": 100, "held_out_games": 10, "learned_held_out": true,
    "checksum": "00", "temperature": 0.6, "error_ratio": 1.02,
    "phases": [{"name": "from_ply_10", "positions": 296,
      "move_match": {"before": 0.5, "after": 0.53, "gain_low": -0.01, "gain_high": 0.07},
      "loss": {"before": 1.5, "after": 1.4, "gain_low": -0.2, "gain_high": 0}}],
    "repertoire": [{"moves": ["e2e4"], "text": "1. e4", "games": 49, "share": 0.9,
      "before": 0.5, "after": 0.8}]})";
  write_file(dir / kPersonalReportName, R"({"format": 1)" + rest);
  const PersonalReport report = PersonalReport::read(dir.path()).value();
  EXPECT_EQ(report.phases.at(0).label(), "From ply 10");
  EXPECT_EQ(report.repertoire.at(0).games, 49);
  EXPECT_EQ(report.error_ratio, 1.02);
  EXPECT_EQ(report.nodes, 1);
  write_file(dir / kPersonalReportName, R"({"format": 2)" + rest);
  EXPECT_FILE_ERROR(PersonalReport::read(dir.path()), "has format 2");
  write_file(dir / kPersonalReportName, "my notes");
  EXPECT_FILE_ERROR(PersonalReport::read(dir.path()), "is not the report");
}

}  // namespace
}  // namespace tabiya::leela
