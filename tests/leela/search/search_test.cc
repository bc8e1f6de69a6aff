// The tree's rules, with made-up evaluations in place of a net.

#include "tabiya/leela/search/search.h"

#include <gmock/gmock.h>

#include <cmath>
#include <map>

#include "tabiya/chess/ending.h"
#include "tabiya/leela/search/cache.h"
#include "tabiya/leela/search/leaves.h"
#include "tabiya/leela/search/puct.h"
#include "tabiya/leela/search/time_manager.h"
#include "tests/leela/search/helpers.h"
#include "tests/support/shared_data.h"

namespace tabiya::leela {
namespace {

using testing::game_of;
using testing::played;
using testing::visits_of;
using Judge = std::function<float(const chess::History&)>;

constexpr int64_t kBytes = 64 << 20;
constexpr const char* kMateInTwo = "7k/8/8/6K1/8/8/8/R7 w - - 0 1";

float noisy(const chess::History& game) {
  return static_cast<float>(game.current().hash() % 1001) / 1000 - 0.5F;
}

/// The n-th legal move gets a prior in proportion to 1 / (n + 3).
NodeEvaluation evaluation_of(const chess::MoveList& moves, float q) {
  NodeEvaluation evaluation = {.value = {.q = q}, .move_count = moves.size()};
  const auto weight = [](int index) { return 1 / static_cast<float>(index + 3); };
  float total = 0;
  for (int i = 0; i < moves.size(); ++i) total += weight(i);
  for (int i = 0; i < moves.size(); ++i) evaluation.edges[i] = Edge(moves[i], weight(i) / total);
  return evaluation;
}

SearchResult run(Search& search, const chess::History& game, const SearchRequest& request,
                 const Judge& judge = noisy) {
  search.start(game, request);
  LeafWalker walker;
  walker.start(search);
  for (Descent descent; search.can_descend();) {
    if (search.descend(descent, false) != Descent::End::kNewLeaf) continue;
    if (const std::optional<LeafResult> result = walker.walk(descent)) {
      search.finish(descent, *result);
    } else {
      search.finish(descent, evaluation_of(walker.moves(), judge(walker.game())));
    }
  }
  return search.result(500);
}

SearchResult run(const SearchOptions& options, const chess::History& game,
                 const SearchRequest& request, const Judge& judge = noisy) {
  Search search(options, kBytes);
  return run(search, game, request, judge);
}

const RootMove& move_of(const SearchResult& result, const std::string& text) {
  for (const RootMove& move : result.moves) {
    if (chess::to_uci(move.move) == text) return move;
  }
  throw std::out_of_range(text);
}

TEST(Search, TheRootsValueIsTheMeanOverItsVisits) {
  // Proofs correct earlier visits, so the second position checks those corrections.
  for (const char* fen : {"", kMateInTwo}) {
    const SearchResult result = run({}, game_of(fen), {.nodes = 3000});
    int64_t visits = 1;
    double sum = result.net_value->q;
    for (const RootMove& move : result.moves) {
      visits += move.visits;
      sum += static_cast<double>(move.visits) * move.value.q;
      EXPECT_EQ(move.in_flight, 0);
    }
    EXPECT_EQ(result.visits, 3000);
    EXPECT_EQ(visits, 3000);
    EXPECT_NEAR(result.value.q, sum / 3000, 1e-4);
  }
}

TEST(Search, ProvesMatesForBothSides) {
  const SearchResult win = run({}, game_of("7k/8/5K2/8/8/8/8/R7 w - - 0 1"), {.nodes = 5000});
  EXPECT_EQ(win.moves[0].proof, Proof::kWin);
  chess::History line = game_of("7k/8/5K2/8/8/8/8/R7 w - - 0 1");
  for (const chess::Move move : win.moves[0].line) line.play(move);
  EXPECT_TRUE(line.current().in_check() && chess::legal_moves(line.current()).empty());
  EXPECT_EQ(line.plies(), 2 * win.moves[0].mate.value() - 1);

  const SearchResult loss = run({}, game_of("7k/8/6K1/8/8/8/8/R7 b - - 0 1"), {.nodes = 500});
  EXPECT_EQ(loss.moves[0].mate, -1);
  EXPECT_EQ(loss.moves[0].value.q, -1);
}

TEST(Search, MateOutranksTheFiftyMoveRule) {
  const SearchResult result = run({}, game_of("7k/8/6K1/8/8/8/8/R7 w - - 99 80"), {.nodes = 2000});
  EXPECT_EQ(played(result), "a1a8");
  EXPECT_EQ(result.moves[0].mate, 1);
  EXPECT_EQ(result.moves[1].proof, Proof::kDraw);
}

TEST(Search, ADrawnRootIsSearchedAndAFinishedGameIsNot) {
  EXPECT_EQ(run({}, game_of("7k/8/6K1/8/8/8/8/8 w - - 0 1"), {.nodes = 20}).visits, 20);
  const SearchResult mated = run({}, game_of("", "f3 e5 g4 Qh4"), {.nodes = 20});
  EXPECT_TRUE(mated.moves.empty());
  EXPECT_EQ(mated.value.q, -1);
}

TEST(Search, ASecondOccurrenceIsADrawOnlyWhileTheFirstIsInTheTree) {
  // Only the kings can move, each between two squares. White always counts as lost.
  const std::string locked = "k1b5/1p1p4/1P1P4/8/8/4p1p1/4P1P1/5B1K w - - 0 1";
  const Judge white_loses = [](const chess::History& game) {
    return game.current().to_move() == chess::kWhite ? -0.9F : 0.9F;
  };
  Search search({}, kBytes);
  EXPECT_GT(run(search, game_of(locked), {.nodes = 200}, white_loses).value.d, 0.9);
  // From here the start position's return is not yet a draw, and the old tree's mark must go.
  const SearchResult later = run(search, game_of(locked, "Kg1 Kb8 Kh1"), {.nodes = 2}, white_loses);
  EXPECT_EQ(later.new_visits, 1);
  EXPECT_EQ(move_of(later, "b8a8").value.d, 0);
  EXPECT_FLOAT_EQ(move_of(later, "b8a8").value.q, 0.9F);

  const SearchResult third =
      run({}, game_of(locked, "Kg1 Kb8 Kh1 Ka8 Kg1 Kb8 Kh1"), {.nodes = 9}, white_loses);
  EXPECT_EQ(move_of(third, "b8a8").proof, Proof::kDraw);
  EXPECT_EQ(run({.twofold_draws = false}, game_of(locked), {.nodes = 6}, white_loses).value.d, 0);
}

TEST(Search, KeepsTheSubtreeOfTheMovesPlayed) {
  Search search({}, kBytes);
  chess::History game;
  const SearchResult first = run(search, game, {.nodes = 1000});
  game.play(first.moves[0].move);
  const SearchResult second = run(search, game, {.nodes = 1000});
  EXPECT_EQ(second.new_visits, 1000 - first.moves[0].visits);
  EXPECT_EQ(run(search, game, {.nodes = 1}).visits, 1);
  EXPECT_EQ(run(search, game_of("", "h4 h5"), {.nodes = 50}).new_visits, 50);
  EXPECT_EQ(run(search, game_of("", "h4 h5"), {.nodes = 60, .reuses_tree = false}).new_visits, 60);
}

TEST(Search, StaysWithinItsMemoryAndUsesItAgain) {
  constexpr int64_t kSmall = 1 << 20;
  Search search({}, kSmall);
  chess::History game;
  for (int ply = 0; ply < 12; ++ply) {
    const SearchResult result = run(search, game, {});
    EXPECT_TRUE(search.is_memory_full());
    EXPECT_LE(result.tree_bytes, kSmall);
    EXPECT_GT(result.visits, kSmall / Tree::kBytesPerNode);
    game.play(result.moves[0].move);
  }
}

TEST(Search, SearchesOnlyTheMovesAskedFor) {
  const chess::Position start = chess::Position::start();
  const SearchResult result = run(
      {}, game_of(""),
      {.nodes = 100, .moves = {chess::parse_uci("h2h4", start), chess::parse_uci("a2a3", start)}});
  ASSERT_EQ(result.moves.size(), 2U);
  EXPECT_EQ(result.moves[0].visits + result.moves[1].visits, 99);
}

TEST(Search, ACollisionCountsAsTheDescentsThatItStandsFor) {
  const auto leaves_of = [](int max_count) {
    Search search({}, kBytes);
    const chess::History game;
    run(search, game, {.nodes = 300});
    search.start(game, {});
    std::vector<std::pair<chess::Move, int>> leaves;
    int collisions = 0;
    for (Descent descent; collisions < 100'000;) {
      if (search.descend(descent, false, max_count) == Descent::End::kCollision) {
        collisions += descent.count;
      } else {
        leaves.emplace_back(descent.path.back()->move, collisions);
      }
    }
    return leaves;
  };
  EXPECT_GT(leaves_of(1).back().second, 100);
  EXPECT_EQ(leaves_of(1), leaves_of(1000));
}

TEST(Search, ATemperatureAtOneNodeSamplesThePriors) {
  std::map<std::string, int> counts;
  SearchResult result;
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    result = run({.temperature = 1}, game_of(""), {.nodes = 1, .key = RandomKey(seed)});
    ++counts[played(result)];
  }
  for (const RootMove& move : result.moves)
    EXPECT_NEAR(counts[chess::to_uci(move.move)] / 2000.0, move.prior, 0.025);
}

TEST(Search, NoiseFollowsTheKeyAndLeavesTheReportedPriors) {
  const SearchOptions options = {.noise_epsilon = 0.25F};
  const auto with_key = [&](uint64_t seed) {
    return run(options, game_of(""), {.nodes = 200, .key = RandomKey(seed)});
  };
  EXPECT_EQ(visits_of(with_key(1)), visits_of(with_key(1)));
  EXPECT_NE(visits_of(with_key(1)), visits_of(with_key(2)));
  EXPECT_EQ(move_of(with_key(1), "e2e4").prior,
            move_of(run({}, game_of(""), {.nodes = 1}), "e2e4").prior);
}

TEST(Puct, FavoursTheShorterOfTwoClearWins) {
  Node slow = {.q = -0.95, .m = 60, .visits = 10, .prior = 0.5F};
  Node fast = {.q = -0.95, .m = 35, .visits = 10, .prior = 0.5F};
  slow.next_sibling = &fast;
  Node parent = {.first_child = &slow, .q = 0.95, .m = 40, .visits = 21};
  const Puct puct(parent, false, {}, /*has_moves_left=*/true);
  const double weight = 1.6521 * 0.75 - 0.6521 * 0.75 * 0.75;
  EXPECT_NEAR(puct.value(slow), 0.95 - 0.0345 * weight, 1e-5);
  EXPECT_NEAR(puct.value(fast), 0.95 + 5 * 0.0027 * weight, 1e-5);
  EXPECT_EQ(puct.choose().child, &fast);
  EXPECT_EQ(Puct(parent, false, {}, /*has_moves_left=*/false).choose().child, &slow);
}

TEST(Gumbel, HalvesTheMovesAndGivesTheImprovedPolicy) {
  const SearchResult result =
      run({.gumbel = true, .gumbel_noise = true}, game_of(""), {.nodes = 33, .key = RandomKey(5)});
  std::map<int64_t, int> moves_by_visits;
  double visited_prior = 0;
  double weighted_q = 0;
  for (const RootMove& move : result.moves) {
    ++moves_by_visits[move.visits];
    visited_prior += move.visits > 0 ? move.prior : 0;
    weighted_q += move.visits > 0 ? move.prior * move.value.q : 0;
  }
  EXPECT_EQ(moves_by_visits, (std::map<int64_t, int>{{0, 4}, {1, 8}, {2, 4}, {4, 4}}));
  EXPECT_EQ(result.played_move().visits, 4);

  const double mixed = (result.net_value->q + 32 * weighted_q / visited_prior) / 33;
  std::vector<double> values;
  values.reserve(result.moves.size());
  for (const RootMove& move : result.moves)
    values.push_back(move.visits > 0 ? move.value.q : mixed);
  const auto [low, high] = std::ranges::minmax(values);
  double total = 0;
  for (size_t i = 0; i < values.size(); ++i)
    total += values[i] = result.moves[i].prior * std::exp(5.4 * (values[i] - low) / (high - low));
  for (size_t i = 0; i < values.size(); ++i)
    EXPECT_NEAR(result.moves[i].target, values[i] / total, 1e-4);
}

TEST(Gumbel, SpreadsTheTargetOverTheShortestMates) {
  const SearchResult result = run({.gumbel = true, .gumbel_noise = true},
                                  game_of("k7/2P5/1K6/8/8/8/8/8 w - - 0 1"), {.nodes = 65});
  EXPECT_EQ(result.played_move().mate, 1);
  EXPECT_EQ(move_of(result, "c7c8q").target, 0.5);
  EXPECT_EQ(move_of(result, "c7c8r").target, 0.5);
}

class SearchWithTables : public ::testing::Test {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_SHARED();
    options.tablebases = chess::Syzygy::open(testing::shared_dir() / "data/syzygy");
  }
  SearchOptions options;
};

TEST_F(SearchWithTables, ACaptureIntoAWonEndingIsProven) {
  const SearchResult result =
      run(options, game_of("7k/8/8/3r4/8/8/3Q3P/7K w - - 0 1"), {.nodes = 2000});
  EXPECT_EQ(played(result), "d2d5");
  EXPECT_EQ(result.moves[0].proof, Proof::kWin);
  EXPECT_EQ(result.moves[0].mate, std::nullopt);
  EXPECT_GT(result.table_hits, 0);
}

TEST_F(SearchWithTables, EvenOneNodeConvertsBishopAndKnight) {
  chess::History game = game_of("8/8/8/4k3/8/8/8/KBN5 w - - 0 1");
  while (!chess::ending_of(game)) game.play(run(options, game, {.nodes = 1}).played_move().move);
  EXPECT_TRUE(chess::ending_of(game)->is_mate);
}

TEST(EvaluationCache, KeepsTheNewestEntriesWhole) {
  EvaluationCache cache(1000 * EvaluationCache::kBytesPerEntry);
  const chess::MoveList moves = chess::legal_moves(chess::Position::start());
  const auto key = [](int i) { return RandomKey(i).bits(); };
  for (int i = 0; i < 5000; ++i) cache.insert(key(i), evaluation_of(moves, static_cast<float>(i)));
  NodeEvaluation found;
  int hits = 0;
  for (int i = 0; i < 5000; ++i) {
    if (!cache.find(key(i), moves.size(), found)) continue;
    ++hits;
    EXPECT_GT(i, 3000);
    EXPECT_EQ(found.value.q, static_cast<float>(i));
    EXPECT_EQ(found.edges[19].move(), moves[19]);
  }
  EXPECT_GT(hits, 1000);
  EXPECT_FALSE(cache.find(key(4999), moves.size() + 1, found));
  cache.clear();
  EXPECT_FALSE(cache.find(key(4999), moves.size(), found));
}

TEST(TimeManager, SpreadsTheClockAndPassesOnWhatIsSaved) {
  TimeManager time;
  const chess::Position start = chess::Position::start();
  const GameClock clock = {.remaining = 60, .increment = 1};
  EXPECT_NEAR(time.budget(start, clock, 0.2), 2.8 * (60 + 50.5 - 0.2) / 51.5, 1e-9);
  time.record(3, 1);
  EXPECT_NEAR(time.budget(start, clock, 0.2), (60 + 50.5 - 0.2 - 2) / 51.5 + 2, 1e-9);
  EXPECT_DOUBLE_EQ(time.budget(start, {.remaining = 1, .increment = 30}, 0.2), 0.4);
  EXPECT_DOUBLE_EQ(time.budget(start, {.remaining = 1, .moves_to_go = 1}, 0.2), 0.8);
  EXPECT_EQ(time.budget(start, {.remaining = 0.1, .increment = 1}, 0.2), 0);
}

}  // namespace
}  // namespace tabiya::leela
