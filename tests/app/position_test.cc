#include <fstream>

#include "tabiya/engine/backends/cpu/simd/simd.h"
#include "tabiya/leela/model/network.h"
#include "tabiya/leela/netfile/net_file.h"
#include "tests/app/program.h"
#include "tests/leela/small_model.h"
#include "tests/support/shared_data.h"

namespace tabiya::app::testing {
namespace {

using tabiya::testing::small_model;
using ::testing::HasSubstr;
using ::testing::Not;

class Position : public ProgramTest {
 protected:
  Position() { write_net(small_model()); }

  void write_net(const leela::ModelSpec& model) const {
    leela::save_net(dir / "n.pb",
                    {model, named_leaves(leela::Network::create(model, RandomKey(1)))});
  }

  const Words position = {"position", "--net", "n.pb"};
};
using PositionGolden = Position;

Words moves_of(const nlohmann::json& result) {
  Words moves;
  for (const auto& choice : result.at("policy")) moves.push_back(choice.at("move"));
  return moves;
}

TEST_F(Position, GivesAValueAndAPolicyOverTheLegalMoves) {
  const auto result = json_of(position);
  EXPECT_LE(std::abs(result["q"].get<double>()) + result["d"].get<double>(), 1);
  EXPECT_GE(result["moves_left"].get<double>(), 0);
  ASSERT_EQ(result["policy"].size(), 20U);
  double sum = 0;
  nlohmann::json best = result["policy"][0];
  for (const auto& choice : result["policy"]) {
    sum += choice["p"].get<double>();
    if (choice["logit"] > best["logit"]) best = choice;
  }
  EXPECT_NEAR(sum, 1, 1e-9);
  EXPECT_THAT(run(position).out, HasSubstr("logit\n" + best["move"].get<std::string>()));
}

TEST_F(Position, BenchTimesTheNetInEitherPrecision) {
  const Words bench = {"bench", "--net", "n.pb", "--seconds", "0.01", "--threads", "2"};
  const nlohmann::json exact = json_of(bench + Words{"--precision", "f32", "--batch-size", "3"});
  EXPECT_EQ(exact["dtype"], "f32");
  EXPECT_EQ(exact["batch"], 3);
  EXPECT_EQ(exact["threads"], 2);
  const nlohmann::json fast = json_of(bench);
  EXPECT_EQ(fast["dtype"] != "f32", cpu::simd::has_fast_int16() || cpu::simd::has_integer_dot());
  EXPECT_GT(fast["positions_per_s"], 0);
  EXPECT_THAT(refusal(2, {"bench", "--precision", "f32"}), HasSubstr("--net"));
}

TEST_F(Position, MovesAreHistoryAndMayBeWrittenInSeveralWays) {
  const Words from = position + Words{"--fen", "r3k3/8/8/8/8/8/8/4K2R w Kq -"};
  const auto result = json_of(from + Words{"--moves", "e1g1", "e8c8"});
  EXPECT_EQ(result, json_of(from + Words{"--moves", "e1h1 e8a8\r\n"}));
  const auto alone = json_of(position + Words{"--fen", "2kr4/8/8/8/8/8/8/5RK1 w - - 2 2"});
  EXPECT_EQ(moves_of(result), moves_of(alone));
  EXPECT_NE(result["policy"], alone["policy"]);

  EXPECT_THAT(moves_of(json_of(from)), ::testing::Contains("e1h1"));
  EXPECT_THAT(run(from).out, HasSubstr("\ne1g1 "));
}

TEST_F(Position, ARefusalNamesTheFlagAndTheCause) {
  EXPECT_THAT(refusal(2, {"position"}), HasSubstr("--net is required"));
  EXPECT_THAT(refusal(1, {"position", "--net", "gone.pb"}), HasSubstr("gone.pb"));
  EXPECT_THAT(refusal(2, position + Words{"--fen", "8/8/8/8/8/8/8/K7 w - -"}),
              HasSubstr("--fen: Black has 0 kings"));
  EXPECT_THAT(refusal(2, position + Words{"--moves", "e2e4", "e7e4"}),
              HasSubstr("--moves: move 2: e7e4 is illegal"));
  EXPECT_THAT(refusal(2, position + Words{"--moves", "\x1B[2J"}), Not(HasSubstr("\x1B")));

  const Words mate = position + Words{"--moves", "f2f3", "e7e5", "g2g4", "d8h4"};
  EXPECT_THAT(refusal(1, mate), HasSubstr("White is checkmated"));
  EXPECT_THAT(refusal(2, mate + Words{"a2a3"}), HasSubstr("ended in checkmate"));
  EXPECT_THAT(refusal(1, position + Words{"--fen", "k7/2Q5/8/8/8/8/8/K7 b - -"}),
              HasSubstr("Black is stalemated"));
}

TEST_F(Position, AMissingHeadIsNullOrIsReplacedWithAWarning) {
  EXPECT_EQ(run(position).err, "");
  leela::ModelSpec model = small_model();
  model.policy_heads[0].name = "soft";
  model.value_heads.clear();
  model.movesleft_heads.clear();
  write_net(model);
  const auto result = json_of(position);
  for (const char* key : {"q", "d", "moves_left"}) EXPECT_TRUE(result.at(key).is_null()) << key;
  EXPECT_EQ(result["policy"].size(), 20U);
  const Outcome outcome = run(position);
  EXPECT_THAT(outcome.err, HasSubstr("from head \"soft\""));
  EXPECT_THAT(outcome.err, HasSubstr("no value head"));

  model = small_model();
  model.policy_heads.clear();
  write_net(model);
  EXPECT_EQ(json_of(position)["policy"], nlohmann::json::array());
  EXPECT_THAT(run(position).err, HasSubstr("no policy head"));
}

TEST_F(PositionGolden, ListsTheMovesAsTheReferenceDoes) {
  SKIP_WITHOUT_SHARED();
  const auto golden = nlohmann::json::parse(
      std::ifstream(tabiya::testing::shared_dir() / "data/golden/lc0_eval/maia-1900.json"));
  ASSERT_FALSE(golden.at("positions").empty());
  for (const auto& entry : golden.at("positions")) {
    Words words = position + Words{"--fen", entry.at("fen")};
    if (!entry.at("moves").empty()) words = words + Words{"--moves"} + entry["moves"].get<Words>();
    EXPECT_EQ(moves_of(json_of(words)), moves_of(entry)) << entry.at("name");
  }
}

TEST_F(PositionGolden, GivesWhatLc0GivesForThePublicNets) {
  SKIP_WITHOUT_SHARED();
  const std::filesystem::path data = tabiya::testing::shared_dir() / "data";
  int positions = 0;
  for (const auto& file : std::filesystem::directory_iterator(data / "golden/lc0_eval")) {
    const auto golden = nlohmann::json::parse(std::ifstream(file.path()));
    if (!golden.contains("net")) continue;
    for (const auto& want : golden.at("positions")) {
      if (want.at("history_fill") != "fen_only") continue;
      SCOPED_TRACE(golden["net"].dump() + want["name"].dump());
      Words words = {"position", "--net", data / "nets" / golden["net"].get<std::string>(), "--fen",
                     want.at("fen")};
      if (!want.at("moves").empty()) words = words + Words{"--moves"} + want["moves"].get<Words>();
      const nlohmann::json got = json_of(words);
      for (const char* key : {"q", "d"}) EXPECT_NEAR(got.at(key), want.at(key), 2e-5);
      double largest = 1;
      for (const auto& move : want["policy"])
        largest = std::max(largest, std::abs(move["logit"].get<double>()));
      for (size_t i = 0; i < want["policy"].size(); ++i) {
        EXPECT_NEAR(got.at("policy").at(i).at("logit"), want["policy"][i]["logit"], 2e-5 * largest);
      }
      ++positions;
    }
  }
  EXPECT_GT(positions, 0);
}

}  // namespace
}  // namespace tabiya::app::testing
