#include "tabiya/leela/play/uci_parser.h"

#include <gmock/gmock.h>

#include "tests/leela/search/helpers.h"
#include "tests/leela/util/refusal.h"

namespace tabiya::leela {
namespace {

using ::testing::ElementsAre;
using testing::game_of;
using ::testing::HasSubstr;
using Name = UciCommand::Name;

TEST(UciParser, SkipsUnknownWordsAndAnySpace) {
  const UciCommand command = UciCommand::parse("\tjoho  go \t nodes 1\r");
  EXPECT_EQ(command.name, Name::kGo);
  EXPECT_EQ(command.arguments, "nodes 1");
  EXPECT_EQ(UciCommand::parse(" \r").name, Name::kNone);
  EXPECT_EQ(UciCommand::parse("xboard").name, Name::kUnknown);
}

TEST(UciParser, OptionsMayHaveSpacesAndAnyCase) {
  EngineOptions options;
  const auto set = [&](std::string_view arguments) {
    const auto [name, value] = parse_uci_option(arguments);
    set_option(options, name, value);
  };
  set("name move  OVERHEAD value 100");
  set("name WeightsFile value /my nets/a  value.pb.gz");
  set("name Temperature value 0,5");
  set("name UCI_ShowWDL value True");
  EXPECT_EQ(options.move_overhead_ms, 100);
  EXPECT_EQ(options.weights_file, "/my nets/a  value.pb.gz");
  EXPECT_EQ(options.search.temperature, 0.5);
  EXPECT_TRUE(options.shows_wdl);
  EXPECT_FILE_ERROR(set("name Hash value 0"), "from 1 to");
  EXPECT_FILE_ERROR(set("name CPuct value nan"), "not a number");
  EXPECT_FILE_ERROR(set("name Hsah value 1"), "Hash");
  EXPECT_FILE_ERROR(set("name value 1"), "no name");
  EXPECT_EQ(options.hash_mib, EngineOptions().hash_mib);
}

TEST(UciParser, EveryOptionTakesItsOwnDefault) {
  for (const UciOption& option : uci_options()) {
    EngineOptions options;
    option.set(options, option.get({}));
    EXPECT_EQ(option.get(options), option.get({})) << option.name;
  }
}

TEST(UciParser, ReadsPositionsAndNamesWhatIsWrong) {
  EXPECT_EQ(parse_uci_position("startpos moves e2e4 c7c5").current(),
            game_of("", "e4 c5").current());
  EXPECT_EQ(parse_uci_position("startpos moves").plies(), 0);
  for (const char* castling : {"e1g1", "e1h1"}) {
    EXPECT_EQ(parse_uci_position(std::string("fen 4k3/8/8/8/8/8/8/4K2R w K - moves ") + castling)
                  .current(),
              chess::parse_fen("4k3/8/8/8/8/8/8/5RK1 b - - 1 1"));
  }
  EXPECT_FILE_ERROR(parse_uci_position("startpos moves e2e4 e2e4"), "move 2: e2e4 is illegal");
  EXPECT_FILE_ERROR(parse_uci_position("fen"), "4 to 6 fields");
  EXPECT_FILE_ERROR(parse_uci_position("moves e2e4"), "startpos or fen");
  std::string longest = "startpos moves";
  for (int ply = 0; ply < kMaxUciPlies; ply += 4) longest += " g1f3 g8f6 f3g1 f6g8";
  EXPECT_EQ(parse_uci_position(longest).plies(), kMaxUciPlies);
  EXPECT_FILE_ERROR(parse_uci_position(longest + " e2e4"), "more than 20000 moves");
}

TEST(UciParser, GoTakesTheMoversClockAndSurvivesMistakes) {
  const chess::Position black = game_of("", "e4").current();
  std::vector<std::string> problems;
  const GoRequest request = parse_uci_go(
      "ponder searchmoves e7e5 c7c5 wtime 9 btime -20 winc 9 binc 1500 movestogo 0 nodes 1e30",
      black, problems);
  EXPECT_TRUE(request.ponders);
  EXPECT_EQ(request.limits.moves.size(), 2U);
  EXPECT_EQ(request.limits.clock->remaining, 0);
  EXPECT_EQ(request.limits.clock->increment, 1.5);
  EXPECT_EQ(request.limits.clock->moves_to_go, std::nullopt);
  EXPECT_EQ(request.limits.nodes, kMaxSearchNodes);
  EXPECT_TRUE(problems.empty());

  EXPECT_EQ(parse_uci_go("searchmoves e2e4 movetime soon", black, problems).limits.nodes, 1);
  EXPECT_THAT(problems, ElementsAre(HasSubstr("e2e4 is illegal"), HasSubstr("needs a number")));
}

}  // namespace
}  // namespace tabiya::leela
