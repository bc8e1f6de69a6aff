#include "tabiya/leela/play/engine_host.h"

#include <gmock/gmock.h>

#include <future>
#include <mutex>
#include <set>

#include "tabiya/engine/io/file.h"
#include "tests/leela/search/helpers.h"
#include "tests/leela/util/refusal.h"
#include "tests/support/temp_dir.h"

namespace tabiya::leela {
namespace {

using testing::game_of;
using ::testing::HasSubstr;

class EngineHostTest : public ::testing::Test {
 protected:
  EngineHostTest() {
    save_net(dir / "net.pb.gz", testing::fresh_net());
    host.emplace(EngineOptions{.threads = 4, .hash_mib = 64}, std::vector{dir.path()},
                 [this](const std::string& message) {
                   const std::lock_guard lock(mutex_);
                   messages_ += message + '\n';
                 });
  }

  /// The future would throw if the result came twice.
  std::future<SearchResult> go(const GoRequest& request, const chess::History& game = game_of("")) {
    const auto result = std::make_shared<std::promise<SearchResult>>();
    host->go(
        game, request,
        [this](const SearchResult&) {
          has_progressed = true;
          has_progressed.notify_all();
        },
        [result](const SearchResult& found) { result->set_value(found); });
    return result->get_future();
  }
  static bool has_come(const std::future<SearchResult>& result) {
    return result.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }
  std::string messages() {
    const std::lock_guard lock(mutex_);
    return std::exchange(messages_, "");
  }

 private:
  std::mutex mutex_;
  std::string messages_;

 protected:
  testing::TempDir dir;
  std::atomic<bool> has_progressed = false;
  std::optional<EngineHost> host;
};

TEST_F(EngineHostTest, AStopAtAnyMomentGivesAMove) {
  for (int i = 0; i < 30; ++i) {
    has_progressed = false;
    std::future result = go({.is_infinite = true});
    if (i % 3 == 0) has_progressed.wait(false);
    host->prepare();
    EXPECT_FALSE(has_come(result));
    host->stop();
    ASSERT_TRUE(has_come(result));
    EXPECT_EQ(result.get().moves.size(), 20U);
    if (i % 2 == 0) host->new_game();
  }
}

TEST_F(EngineHostTest, PonderingHoldsTheMoveUntilTheHit) {
  std::future result = go({.limits = {.nodes = 1}, .ponders = true});
  has_progressed.wait(false);
  EXPECT_FALSE(has_come(result));
  host->ponder_hit();
  EXPECT_EQ(result.get().visits, 1);

  // The clock is empty, but it does not run before the hit.
  has_progressed = false;
  result = go({.limits = {.clock = GameClock()}, .ponders = true});
  has_progressed.wait(false);
  host->ponder_hit();
  EXPECT_GT(result.get().visits, 1);
}

TEST_F(EngineHostTest, AnInfiniteSearchWaitsEvenWithFullMemoryOrNoMove) {
  host->set_option("hash", "1");
  std::future result = go({.is_infinite = true});
  while (messages().find("filled its memory") == std::string::npos) std::this_thread::yield();
  EXPECT_FALSE(has_come(result));
  std::future mated = go({.is_infinite = true}, game_of("", "f3 e5 g4 Qh4"));
  EXPECT_TRUE(result.get().is_memory_full);
  EXPECT_FALSE(has_come(mated));
  host->stop();
  EXPECT_TRUE(mated.get().moves.empty());
}

TEST_F(EngineHostTest, AForcedMoveIsPlayedAtOnceButAnalysedInFull) {
  const chess::History forced = game_of("", "e4 f5 Qh5");
  EXPECT_EQ(go({.limits = {.nodes = 200}}, forced).get().visits, 1);
  std::future infinite = go({.is_infinite = true}, forced);
  has_progressed.wait(false);
  host->stop();
  EXPECT_GT(infinite.get().visits, 1);

  host->new_game();
  host->set_option("UCI_AnalyseMode", "true");
  EXPECT_EQ(go({.limits = {.nodes = 200}}, forced).get().visits, 200);
  const chess::History mate_in_one = game_of("", "f3 e5 g4");
  EXPECT_EQ(go({.limits = {.depth = 50}}, mate_in_one).get().moves.at(0).mate, 1);
}

TEST_F(EngineHostTest, QuittingInMidSearchStillAnswers) {
  std::future result = go({.limits = {.clock = GameClock{.remaining = 1e6}}, .ponders = true});
  has_progressed.wait(false);
  host->set_option("Hash", "8");
  host.reset();
  ASSERT_TRUE(has_come(result));
  EXPECT_FALSE(result.get().moves.empty());
}

TEST_F(EngineHostTest, ABadNetIsReportedAndAnotherMayFollow) {
  EXPECT_EQ(go({.limits = {.nodes = 5}}).get().visits, 5);
  write_file(dir / "bad.pb", "not a net");
  host->set_option("WeightsFile", (dir / "bad.pb").string());
  EXPECT_TRUE(go({.limits = {.nodes = 5}}).get().moves.empty());
  EXPECT_THAT(messages(), HasSubstr("bad.pb"));
  host->set_option("WeightsFile", "<empty>");
  host->set_option("SyzygyPath", (dir / "none").string());
  EXPECT_EQ(go({.limits = {.nodes = 5}}).get().visits, 5);
  EXPECT_THAT(messages(), HasSubstr("has no Syzygy tables"));
}

TEST_F(EngineHostTest, TheOptionNodesLimitsEverySearch) {
  host->set_option("Nodes", "1");
  EXPECT_EQ(go({.limits = {.seconds = 1e6}}).get().visits, 1);
  host->set_option("Gumbel", "true");
  host->set_option("Nodes", "17");
  EXPECT_EQ(go({}).get().moves[0].visits, 1);
  host->set_option("Nodes", "0");
  EXPECT_TRUE(go({}).get().moves.empty());
  EXPECT_THAT(messages(), HasSubstr("needs a limit"));
}

TEST_F(EngineHostTest, HumanModeVariesTheOpeningAndThenTakesTheNetsTemperature) {
  Net net = testing::fresh_net();
  net.human_level = {.temperature = 0};
  save_net(dir / "cold.pb.gz", net);
  host->set_option("Human", "true");
  host->set_option("Seed", "1");
  const auto different_moves = [&](const char* file, const chess::History& game) {
    host->set_option("WeightsFile", (dir / file).string());
    std::set<std::string> moves;
    for (int i = 0; i < 20; ++i, host->new_game()) {
      const SearchResult result = go({.limits = {.nodes = 100, .seconds = 1e6}}, game).get();
      EXPECT_EQ(result.visits, 1);
      moves.insert(testing::played(result));
    }
    return moves.size();
  };
  chess::History game;
  for (const char* move : {"a2a3", "a7a6", "b2b3", "b7b6", "c2c3", "c7c6", "d2d3", "d7d6", "e2e3"})
    game.play(chess::parse_uci(move, game.current()));
  EXPECT_GT(different_moves("cold.pb.gz", game), 1U);
  game.play(chess::parse_uci("e7e6", game.current()));
  EXPECT_EQ(different_moves("cold.pb.gz", game), 1U);
  EXPECT_GT(different_moves("net.pb.gz", game), 1U);
  const chess::History endgame(chess::parse_fen("4k3/8/8/8/8/8/8/R3K3 w - - 0 1"));
  EXPECT_EQ(different_moves("cold.pb.gz", endgame), 1U);
}

TEST_F(EngineHostTest, HumanModeSearchesTheNetsNodesAfterTheOpening) {
  Net net = testing::fresh_net();
  net.human_level = {.nodes = 12};
  save_net(dir / "strong.pb.gz", net);
  host->set_option("Human", "true");
  host->set_option("WeightsFile", (dir / "strong.pb.gz").string());
  const chess::History endgame(chess::parse_fen("4k3/8/8/8/8/8/8/R3K3 w - - 0 1"));
  for (const SearchLimits& limits : {SearchLimits{.nodes = 1}, SearchLimits{.seconds = 1e6}}) {
    EXPECT_EQ(go({.limits = limits}).get().visits, 1);
    EXPECT_EQ(go({.limits = limits}, endgame).get().new_visits, 12);
  }
  // It does not lose on time for the sake of its nodes.
  EXPECT_LT(go({.limits = {.seconds = 0}}, endgame).get().visits, 12);
}

TEST_F(EngineHostTest, ALoneMoveThatIsAskedForIsSearched) {
  GoRequest request = {.limits = {.nodes = 20}};
  request.limits.moves.push_back(chess::parse_uci("h2h4", chess::Position::start()));
  const SearchResult result = go(request).get();
  ASSERT_EQ(result.moves.size(), 1U);
  EXPECT_EQ(result.moves[0].visits, 19);
}

TEST(Engine, ASeedFixesTheMovesThatATemperatureDraws) {
  const auto predictor = predictor_for(testing::fresh_net(), {});
  const auto moves_with = [&](int64_t seed) {
    Engine engine(predictor,
                  {.search = {.temperature = 1}, .threads = 1, .hash_mib = 8, .seed = seed});
    std::string moves;
    for (int game = 0; game < 12; ++game, engine.new_game())
      moves += testing::played(engine.search(game_of(""), {.nodes = 30}));
    return moves;
  };
  EXPECT_EQ(moves_with(7), moves_with(7));
  EXPECT_NE(moves_with(7), moves_with(8));
}

TEST(Engine, ANetWithOutputsThatAreNotFiniteIsRefused) {
  Net net = testing::fresh_net();
  for (auto& [name, tensor] : net.parameters)
    std::ranges::fill(tensor.mutable_values<float>(), NAN);
  const EngineOptions options = {.precision = Precision::kF32, .hash_mib = 8};
  EXPECT_FILE_ERROR(Engine(predictor_for(net, options), options).search(game_of(""), {.nodes = 9}),
                    "not finite");
}

}  // namespace
}  // namespace tabiya::leela
