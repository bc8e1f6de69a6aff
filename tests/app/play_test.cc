// The commands that play: what they print, and how their flags reach the library.

#include "tabiya/engine/io/descriptor.h"
#include "tabiya/engine/io/file.h"
#include "tests/app/program.h"

namespace tabiya::app::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

class Play : public ProgramTest {
 protected:
  Play() {
    json_of(Words{"init"} + config);
    json_of(Words{"export", "--output", "net.pb.gz"} + config);
    write_file(dir / "puzzles.csv",
               "one,7k/8/6K1/8/8/8/8/R7 b - - 0 1,h8g8 a1a8,900,75,90,100,mate,url\n"
               "two,7k/8/6K1/8/8/8/8/R7 w - - 0 1,a1a2 h8g8 a2a7 g8h8,1100,75,90,100,long,url\n");
  }

  /// Starts the engine as a GUI does, with no arguments, and returns all that it says.
  std::string talk(const std::string& lines) const {
    write_file(dir / "input", lines);
    const ReadDescriptor input(dir / "input");
    const Outcome outcome =
        Process(dir.path(), {}, {.in = input.get()}, TABIYA_PROGRAM "-uci").finish();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
  }
};

TEST_F(Play, TheEngineFindsANetAndAnswersEachGo) {
  const std::string said = talk(
      "\xEF\xBB\xBFuci\r\nsetoption name UCI_ShowWDL value true\nisready\n"
      "position fen 4k3/8/8/8/8/8/8/4K2R w K -\ngo nodes 1 searchmoves e1g1\n"
      "setoption name UCI_Chess960 value true\nsetoption name VerboseMoveStats value true\n"
      "go infinite searchmoves e1h1\nposition startpos moves f2f3 e7e5 g2g4 d8h4\ngo");
  EXPECT_THAT(said, ContainsRegex("^id name tabiya .*option name Move Overhead type spin default "
                                  "200 min 0 .*uciok\n.*net.pb.gz.*readyok\n"));
  EXPECT_THAT(said, ContainsRegex("nodes 1 nps [0-9]+ tbhits 0 multipv 1 score cp -?[0-9]+ wdl "
                                  "[0-9 ]+ pv e1g1\nbestmove e1g1\n"));
  EXPECT_THAT(said, ContainsRegex("info string e1h1  .103 . N: .*bestmove e1h1"));
  EXPECT_THAT(said, ::testing::EndsWith("info depth 0 score mate 0\nbestmove 0000\n"));
}

TEST_F(Play, TheEngineReportsBadLinesAndStaysAlive) {
  const std::string said = talk(
      "hello \x1B[2J\nsetoption name Hash value lots\nposition fen 8/8 w - -\ngo nodes 1\n"
      "position startpos " +
      std::string(300'000, 'x') + "\nposition startpos\ngo nodes 1\nquit\nuci\n");
  for (const char* words : {"info string unknown command: hello", "info string Hash: \"lots\"",
                            "info string position: the board has 2 ranks", "\nbestmove 0000\n",
                            "info string a line may have at most"}) {
    EXPECT_THAT(said, HasSubstr(words));
  }
  EXPECT_THAT(said, ContainsRegex("\nbestmove [a-h][12][a-h][34]\n$"));
  EXPECT_EQ(said.find('\x1B'), std::string::npos);
}

TEST_F(Play, AnErrorInMidMatchKeepsTheGamesThatWerePlayed) {
  // The engine lacks Chess960, which the second opening needs.
  write_file(dir / "engine.sh",
             std::string("'") + TABIYA_PROGRAM +
                 "' uci --net net.pb.gz | grep --line-buffered -v UCI_Chess960\n");
  write_file(dir / "book.epd", "7k/8/6K1/8/8/8/8/R7 w - -\n1r2k3/8/8/8/8/8/8/1R2K3 w Bb -\n");
  int kept = 0;
  // The seed decides which opening comes first.
  for (const std::string seed : {"1", "2", "3", "4"}) {
    const auto result =
        run(Words{"match", "net.pb.gz", "uci:sh engine.sh", "--games", "4", "--nodes", "1",
                  "--threads", "1", "--book", "book.epd", "--seed", seed, "--pgn", seed + ".pgn"});
    EXPECT_EQ(result.status, 1) << result.err;
    EXPECT_THAT(result.err, ::testing::HasSubstr("UCI_Chess960"));
    if (!std::filesystem::exists(dir / (seed + ".pgn"))) continue;
    EXPECT_THAT(read_file(dir / (seed + ".pgn"), 1 << 20), ::testing::HasSubstr("[Round \"2\"]"));
    ++kept;
  }
  EXPECT_GT(kept, 0);
}

TEST_F(Play, AMatchTakesABookAnOutsideEngineAndATest) {
  write_file(dir / "book.epd", "7k/8/6K1/8/8/8/8/R7 w - -\n");
  const Words match = {"match", "net.pb.gz", std::string("uci:") + TABIYA_PROGRAM + " uci",
                       "--games", "2"};
  const auto result = json_of(match + Words{"--nodes", "2000", "--b", "Threads=1", "--book",
                                            "book.epd", "--sprt", "0,5", "--pgn", "games.pgn"});
  EXPECT_EQ(result["wins"], 1);
  EXPECT_EQ(result["losses"], 1);
  EXPECT_EQ(result["sprt"], "undecided");
  EXPECT_TRUE(result["forfeits"]["b"].empty());
  EXPECT_THAT(bytes_of("games.pgn"), HasSubstr("R7 w - - 0 1\"]\n\n1. Ra8# 1-0"));

  const Outcome netless = run(match + Words{"--nodes", "1", "--b", "WeightsFile=gone"});
  EXPECT_THAT(netless.err, HasSubstr("uci played the illegal move \"0000\""));
  EXPECT_THAT(netless.out, ContainsRegex("forfeits   2 by uci:.* uci .illegal move."));
  EXPECT_THAT(refusal(2, match), HasSubstr("needs a limit"));
  EXPECT_THAT(refusal(2, match + Words{"--time-control", "fast"}), HasSubstr("10+0.1"));
  EXPECT_THAT(refusal(2, match + Words{"--a", "Nodes"}), HasSubstr("NAME=VALUE"));
}

TEST_F(Play, PuzzlesGiveARatingAndThemes) {
  const auto result =
      json_of({"puzzles", "net.pb.gz", "puzzles.csv", "--nodes", "2000", "--show-failed"});
  EXPECT_EQ(result["puzzles"], 2);
  EXPECT_EQ(result["solved"], 1);
  EXPECT_NEAR(result["rating"].get<double>(), 1000, 0.1);
  EXPECT_LT(result["rating_low"], result["rating_high"]);
  EXPECT_EQ(result["themes"]["mate"]["solved"], 1);
  EXPECT_EQ(result["failed"], nlohmann::json::array({"two"}));
}

TEST_F(Play, ARunMeasuresPuzzlesAndSearchedMatches) {
  extend_config(
      "metrics { tensorboard_path: 'logs' "
      "metric { name: 'puzzles' puzzles { path: 'puzzles.csv' nodes: 2000 } } "
      "metric { name: 'elo' match { opponent: 'net.pb.gz' games: 2 nodes: 3 } } }");
  json_of(train);
  EXPECT_THAT(bytes_of("logs/puzzles/metrics.jsonl"),
              ContainsRegex("\"rating\".*\"solved\": ?0.5"));
  EXPECT_THAT(recorded_steps("logs/elo"), ::testing::ElementsAre(8));
  std::filesystem::remove(dir / "puzzles.csv");
  EXPECT_THAT(refusal(1, train), HasSubstr("puzzles.csv"));
}

TEST_F(Play, PositionTakesSanAndSearches) {
  const Words position = {"position", "--net", "net.pb.gz", "--nodes", "3000"};
  const Words moves = {"--moves", "1.f3 e5", "2.", "g2g4"};
  const auto search = json_of(position + moves)["search"];
  EXPECT_EQ(search["best_move"], "d8h4");
  EXPECT_EQ(search["moves"][0]["mate"], 1);
  EXPECT_THAT(run(position + moves).out,
              ContainsRegex("  4  [. ]{11} P .\n.*best move   Qh4#\n.*#1 .* 2... Qh4#\n"));
}

TEST_F(Play, EvalComparesNetsOnAPgn) {
  write_file(dir / "games.pgn",
             "[White \"me\"]\n[Black \"you\"]\n\n1. e4 e5 2. Nf3 Nc6 3. Bb5 1-0\n");
  json_of(train);
  const Words pgn = {"--pgn", "games.pgn", "--player", "me"};
  const Words both = Words{"eval", "--net", "net.pb.gz", "nets/8.pb.gz"} + pgn;
  const auto nets = json_of(both)["nets"];
  EXPECT_EQ(nets[0]["positions"], 3);
  EXPECT_NE(nets[0]["loss"], nets[1]["loss"]);
  EXPECT_EQ(nets[1]["loss"], json_of(Words{"eval", "--net", "nets/8.pb.gz"} + pgn)["loss"]);
  EXPECT_THAT(run(both).out, HasSubstr("3 positions of games.pgn\nnet 1: net.pb.gz\nnet 2: "));
  EXPECT_THAT(refusal(2, both + Words{"--dump-file", "dump"}), HasSubstr("single --net"));

  for (const char* precision : {"f32", "auto"}) {
    const auto result =
        json_of(Words{"eval", "--net", "net.pb.gz", "--precision", precision} + pgn);
    EXPECT_NEAR(result["loss"].get<double>(), nets[0]["loss"].get<double>(), 1e-2) << precision;
  }
  const Words half = Words{"eval", "--set", "model.defaults.compute_dtype=BF16"} + config + pgn;
  EXPECT_EQ(json_of(half + Words{"--precision", "f32"})["dtype"], "f32");
}

}  // namespace
}  // namespace tabiya::app::testing
