#include "tabiya/leela/search/parallel_search.h"

#include <gmock/gmock.h>

#include <deque>
#include <fstream>
#include <nlohmann/json.hpp>

#include "tabiya/leela/search/batched_search.h"
#include "tests/leela/search/helpers.h"
#include "tests/leela/util/refusal.h"
#include "tests/support/shared_data.h"

namespace tabiya::leela {

using testing::game_of;
using testing::visits_of;

namespace {

constexpr int64_t kBytes = 64 << 20;

SearchResult search_with(const Predictor& net, const ParallelSearch::Options& options,
                         const chess::History& game, int64_t nodes, const StopRules& rules = {}) {
  Search search({}, kBytes);
  search.start(game, {.nodes = nodes});
  return ParallelSearch(net, options).run(search, rules, SearchControl(), {});
}

Predictor fresh_predictor() {
  const Net net = testing::fresh_net();
  return {net.model, net.parameters};
}

TEST(ParallelSearch, ManyThreadsMakeExactlyTheVisitsAskedFor) {
  const Predictor net = fresh_predictor();
  for (const char* fen : {"", "7k/8/8/6K1/8/8/8/R7 w - - 0 1"}) {
    for (const int64_t nodes : {1, 2, 2000}) {
      const SearchResult result =
          search_with(net, {.threads = 4, .batch_size = 16, .cache_bytes = 1 << 20}, game_of(fen),
                      nodes, {.when_decided = false});
      int64_t visits = 1;
      for (const RootMove& move : result.moves) {
        visits += move.visits;
        EXPECT_EQ(move.in_flight, 0);
      }
      EXPECT_EQ(result.visits, nodes);
      EXPECT_EQ(visits, nodes);
    }
  }
}

TEST(ParallelSearch, OneThreadRepeats) {
  const Predictor net = fresh_predictor();
  const ParallelSearch::Options options = {.batch_size = 8, .cache_bytes = 1 << 20};
  const SearchResult first = search_with(net, options, game_of(""), 1000);
  const SearchResult second = search_with(net, options, game_of(""), 1000);
  EXPECT_EQ(visits_of(first), visits_of(second));
  EXPECT_EQ(first.value.q, second.value.q);
}

TEST(ParallelSearch, EachRuleEndsIt) {
  const Predictor net = fresh_predictor();
  const ParallelSearch::Options options = {.threads = 2, .batch_size = 4};
  EXPECT_EQ(search_with(net, options, game_of(""), kMaxSearchNodes, {.seconds = 0}).visits, 1);
  EXPECT_EQ(search_with(net, {}, game_of(""), kMaxSearchNodes, {.depth = 2}).depth, 2);
  EXPECT_EQ(search_with(net, options, game_of("7k/8/6K1/8/8/8/8/R7 b - -"), 1000).visits, 1);
  const SearchResult mate = search_with(net, options, game_of("7k/8/6K1/8/8/8/8/R7 w - -"),
                                        kMaxSearchNodes, {.mate = 1, .when_decided = false});
  EXPECT_EQ(mate.moves[0].mate, 1);

  Search small({}, 1 << 18);
  small.start(game_of(""), {});
  const SearchResult full = ParallelSearch(net, options).run(small, {}, SearchControl(), {});
  EXPECT_TRUE(full.is_memory_full);
  EXPECT_LE(full.tree_bytes, 1 << 18);
}

TEST(ParallelSearch, AFailureOnOneThreadEndsAllAndLeavesTheSearchUsable) {
  const Predictor net = fresh_predictor();
  ParallelSearch threads(net, {.threads = 3, .batch_size = 4});
  Search search({}, kBytes);
  search.start(game_of(""), {});
  const auto fail = [](const SearchResult&) { throw Error("the listener has failed"); };
  EXPECT_FILE_ERROR(threads.run(search, {}, SearchControl(), {.on_progress = fail}), "listener");
  search.start(game_of(""), {.nodes = 50});
  EXPECT_EQ(threads.run(search, {}, SearchControl(), {}).visits, 50);
}

TEST(BatchedSearch, EachGameGrowsTheTreeThatItWouldAlone) {
  const Predictor net = fresh_predictor();
  const std::vector games = {game_of(""), game_of("", "e4 c5"), game_of("", "f3 e5"),
                             game_of("", "f3 e5 g4 Qh4"), game_of("", "d4")};
  std::deque<Search> searches;
  std::vector<Search*> started;
  for (const chess::History& game : games) {
    started.push_back(&searches.emplace_back(SearchOptions(), kBytes));
    started.back()->start(game, {.nodes = 60});
  }
  ASSERT_TRUE(BatchedSearch(net, 3).run(started, {}));
  for (size_t i = 0; i < games.size(); ++i)
    EXPECT_EQ(visits_of(searches[i].result()), visits_of(search_with(net, {}, games[i], 60)));
}

TEST(SearchGolden, RootVisitsAreThoseOfLc0) {
  SKIP_WITHOUT_SHARED();
  const auto data = testing::shared_dir() / "data";
  const auto golden = nlohmann::json::parse(std::ifstream(data / "golden/lc0_search.json"));
  const Net net = load_net(data / "nets" / golden["net"].get<std::string>()).net;
  const Predictor predictor(net.model, net.parameters);
  double differences = 0;
  for (const auto& position : golden["positions"]) {
    chess::History game;
    for (const auto& move : position["moves"]) play_move_text(game, move.get<std::string>());
    const SearchResult result =
        search_with(predictor, {}, game, golden["nodes"].get<int64_t>(), {.when_decided = false});
    for (const RootMove& move : result.moves) {
      const int64_t theirs =
          position["visits"].value(chess::to_standard_uci(move.move, game.current()), 0);
      differences += static_cast<double>(std::abs(move.visits - theirs));
    }
  }
  const double mean = differences / static_cast<double>(golden["positions"].size());
  RecordProperty("mean_difference", std::to_string(mean));
  EXPECT_LE(mean, 12);
}

}  // namespace
}  // namespace tabiya::leela
