#include "tabiya/leela/play/selfplay.h"

#include <gmock/gmock.h>

#include <map>
#include <mutex>
#include <numeric>
#include <set>

#include "tabiya/engine/io/file.h"
#include "tabiya/leela/games/result_check.h"
#include "tabiya/leela/play/game_recorder.h"
#include "tabiya/leela/play/review.h"
#include "tabiya/leela/records/policy_index.h"
#include "tabiya/leela/records/replay.h"
#include "tests/leela/search/helpers.h"
#include "tests/support/shared_data.h"
#include "tests/support/temp_dir.h"

namespace tabiya::leela {
namespace {

using Games = std::map<int64_t, Game>;

class SelfPlayTest : public ::testing::Test {
 protected:
  Games play(const SelfPlaySettings& settings,
             const std::vector<int64_t>& numbers = {0, 1, 2}) const {
    Games games;
    std::mutex mutex;
    const auto keep = [&](int64_t number, const Game& game) {
      const std::lock_guard lock(mutex);
      games[number] = game;
    };
    SelfPlay(settings, {})
        .play(Predictor(net.model, net.parameters), RandomKey(1), numbers,
              {keep, [] { return true; }});
    EXPECT_EQ(games.size(), numbers.size());
    return games;
  }
  std::string book(const std::string& text) const {
    write_file(dir / "book", text);
    return dir / "book";
  }

  Net net = tabiya::testing::fresh_net();
  tabiya::testing::TempDir dir;
};

void expect_sound(Game game, uint32_t visits) {
  check_trainable(game);
  const Replay replayed = replay(game);
  check_results(game, replayed);
  for (int ply = 0; ply < std::ssize(game); ++ply) {
    const Record& record = game[ply];
    const chess::Position& position = replayed.history.position(ply);
    double sum = 0;
    for (const chess::Move move : chess::legal_moves(position))
      sum += record.policy.at(policy_index(move, position.to_move(), transform_of(record)));
    ASSERT_NEAR(sum, 1, 1e-3);
    ASSERT_EQ(record.policy.entries.size(), chess::legal_moves(position).size());
    ASSERT_EQ(record.visits, record.is_placeholder() ? 1 : visits);
    ASSERT_GT(record.policy_kld, 0);
    ASSERT_NEAR(record.result.m, game.back().best.m + (std::ssize(game) - 1 - ply), 1e-2);
    if (ply + 1 == std::ssize(game)) break;
    ASSERT_EQ(record.played_idx,
              policy_index(replayed.moves[ply], position.to_move(), transform_of(record)));
    ASSERT_EQ(record.result.q, -game[ply + 1].result.q);
  }
}

TEST_F(SelfPlayTest, BothSearchesWriteSoundGamesInTheNetsFormat) {
  for (const auto& [number, game] : play({.nodes = 4})) expect_sound(game, 5);
  for (const auto& [number, game] : play({.nodes = 4, .search = SelfPlaySearch::kPuct}))
    expect_sound(game, 4);
  net.model.input_format = 5;
  for (const auto& [number, game] : play({.nodes = 1, .chess960 = true})) {
    expect_sound(game, 1);
    EXPECT_EQ(game.back().input_format, 5);
  }
}

TEST_F(SelfPlayTest, AGameDoesNotDependOnTheOthersThatArePlayed) {
  const Games all = play({.nodes = 3}, {0, 1, 2, 3, 4});
  EXPECT_TRUE(serialize_game(play({.nodes = 3}, {3}).at(3)) == serialize_game(all.at(3)));
  EXPECT_FALSE(serialize_game(all.at(2)) == serialize_game(all.at(3)));
}

TEST_F(SelfPlayTest, AReviewSearchesSomeOfThePolicysPositions) {
  const SelfPlaySettings settings = {
      .nodes = 8, .search = SelfPlaySearch::kReview, .opening_plies = 3};
  const Games games = play(settings);
  SelfPlayTally tally;
  for (const auto& [number, game] : games) {
    expect_sound(game, 9);
    tally.add(game, 0);
  }
  EXPECT_GE(tally.positions, tally.games);
  EXPECT_LT(tally.positions, tally.plies);
  EXPECT_TRUE(serialize_game(play(settings, {1}).at(1)) == serialize_game(games.at(1)));
  EXPECT_THROW(SelfPlay({.search = SelfPlaySearch::kReview, .resign_threshold = 0.1}, {}), Error);
}

TEST_F(SelfPlayTest, AReviewTakesAnyRepetitionForADraw) {
  // The net is sure that the mover wins, so Black does best to bring back the first position.
  net.parameters.at("value_heads/winner/wdl/bias") = Tensor::from<float>({50, 0, 0}, {3});
  const std::string pgn = book("[FEN \"k7/8/1K6/8/8/8/8/7R w - - 0 1\"]\n\n1. Rh7 Kb8 2. Rh1 *\n");
  const SelfPlay selfplay({.book = pgn}, {});
  Reviewer::PlayedGame game = {.moves = selfplay.draw_openings(1, RandomKey(1)).at(0).game()};
  const Predictor predictor(net.model, net.parameters);
  BatchedSearch runner(predictor, 1);
  Search search({}, 1 << 20);
  search.start(game.moves, {.nodes = 1});
  runner.run(std::array{&search}, {});
  game.recorder.add(game.moves, search.result());
  game.moves.play(search.best_move());
  Reviewer reviewer({}, 2, 1);
  reviewer.add(std::move(game));
  Record record;
  reviewer.run(runner, false, [&](auto& reviewed) { record = reviewed.recorder.records().at(0); });
  EXPECT_EQ(record.visits, 3);
  EXPECT_EQ(record.best.d, 1);
}

TEST_F(SelfPlayTest, AMateIsProvenAndIsTheWholeTarget) {
  // White has fewer than 16 moves, so the search tries each.
  const Game game = play({.book = book("k7/2P5/1K6/8/8/8/8/8 w - -\n")}).at(0);
  ASSERT_EQ(game.size(), 1);
  EXPECT_THAT(game[0].result, ::testing::FieldsAre(1, 0, 1));
  EXPECT_EQ(game[0].best.q, 1);
  EXPECT_EQ(game[0].invariance_info, Record::kProven);
  EXPECT_EQ(game[0].policy.at(game[0].played_idx), 0.5);  // A queen and a rook both mate.
}

TEST_F(SelfPlayTest, ASmallRangeOfValuesNeedNotMoveTheTarget) {
  const Record stretched = play({.nodes = 8}, {0}).at(0)[0];
  const Record kept = play({.nodes = 8, .min_value_range = 1000}, {0}).at(0)[0];
  EXPECT_EQ(kept.played_idx, stretched.played_idx);
  EXPECT_GT(stretched.policy_kld, 0.05);
  EXPECT_LT(kept.policy_kld, 0.001);
}

TEST_F(SelfPlayTest, OpeningsAreHistoryAndAreNotRecorded) {
  const Game from_book =
      play({.nodes = 1, .book = book("1. e4 c5 2. Nf3 d6 *\n"), .opening_plies = 3}).at(0);
  Record expected;
  encode_position(tabiya::testing::game_of("", "e2e4 c7c5 g1f3"), 3, {}, expected);
  EXPECT_EQ(from_book[0].planes, expected.planes);
  EXPECT_EQ(mover_of(play({.nodes = 1, .opening_plies = 5}).at(0)[0]), chess::kBlack);
}

TEST_F(SelfPlayTest, Chess960HasAllItsPositions) {
  std::set<std::string> fens;
  for (const Opening& opening :
       SelfPlay({.chess960 = true}, {}).draw_openings(20'000, RandomKey(1)))
    fens.insert(chess::to_fen(opening.start));
  EXPECT_EQ(fens.size(), 960);
  EXPECT_TRUE(fens.contains(chess::to_fen(chess::Position::start())));
}

TEST_F(SelfPlayTest, MostLostGamesAreResignedAndTheOthersAreCounted) {
  // This net is sure that the side to move wins.
  net.parameters.at("value_heads/winner/wdl/bias") = Tensor::from<float>({50, 0, 0}, {3});
  std::vector<int64_t> numbers(40);
  std::iota(numbers.begin(), numbers.end(), 0);
  SelfPlayTally tally;
  int64_t resigned = 0;
  for (const auto& [number, game] : play({.nodes = 1, .resign_threshold = 0.02}, numbers)) {
    tally.add(game, 0.02);
    if (game.size() > 1) continue;
    ++resigned;
    EXPECT_EQ(game[0].result.q, 1);
    EXPECT_EQ(game[0].invariance_info, GameRecorder::kAdjudicated);
  }
  EXPECT_NEAR(resigned, 32, 6);
  EXPECT_EQ(tally.played_out, 40 - resigned);
  EXPECT_GT(tally.wrong_calls, 0);
}

TEST_F(SelfPlayTest, TablebasesEndAGameAtTheCaptureThatReachesThem) {
  SKIP_WITHOUT_SHARED();
  // Black has to take the queen, and is then lost against the rook.
  const Game game = play({.book = book("k7/1Q6/8/8/8/8/8/4K2R b - -\n"),
                          .syzygy_paths = tabiya::testing::shared_dir() / "data/syzygy"})
                        .at(0);
  ASSERT_EQ(game.size(), 1);
  EXPECT_EQ(game[0].result.q, -1);
  EXPECT_TRUE(game[0].has_flag(GameRecorder::kAdjudicated));
}

}  // namespace
}  // namespace tabiya::leela
