#include "tabiya/leela/play/puzzles.h"

#include <gmock/gmock.h>

#include <cmath>

#include "tabiya/engine/io/file.h"
#include "tests/leela/search/helpers.h"
#include "tests/leela/util/refusal.h"
#include "tests/support/shared_data.h"
#include "tests/support/temp_dir.h"

namespace tabiya::leela {
namespace {

class Puzzles : public ::testing::Test {
 protected:
  std::vector<Puzzle> read(const std::string& text) {
    write_file(dir / "puzzles", text);
    return read_puzzles({dir / "puzzles"});
  }

  testing::TempDir dir;
  const std::string fen = "7k/8/6K1/8/8/8/8/RR6 b - - 0 1";
  const std::string row = "one," + fen + ",h8g8 a1a8,900,75,90,100,mate short,url,\n";
};

TEST_F(Puzzles, TheCsvIsReadAsPeopleSaveIt) {
  const std::string header = "PuzzleId,FEN,Moves,Rating,Deviation,Popularity,Plays,Themes,Url\r\n";
  for (const std::string& text :
       {row, "\xEF\xBB\xBF" + header + row + ",,,\n", "My puzzles\n\n" + header + row + header,
        "themes;\"Rating\";MOVES;fen;PuzzleId\n\"mate short\"; 900.0 ;Kg8 Ra8#;" + fen + ";one"}) {
    const std::vector<Puzzle> puzzles = read(text);
    ASSERT_EQ(puzzles.size(), 1U) << text;
    EXPECT_EQ(puzzles[0].id, "one");
    EXPECT_EQ(puzzles[0].rating, 900);
    EXPECT_EQ(puzzles[0].themes, "mate short");
    EXPECT_EQ(chess::to_uci(puzzles[0].line.at(1)), "a1a8");
  }
  EXPECT_EQ(read("one," + fen +
                 ",h8g8\xC2\xA0"
                 "a1a8,\"1,493\"")
                .at(0)
                .rating,
            1493);
  write_file(dir / "three", row + row + row);
  EXPECT_EQ(read_puzzles({dir / "three", dir / "three", dir / "unread"}, 4).size(), 4U);
}

TEST_F(Puzzles, EpdGivesMovesToFindAndToAvoid) {
  const std::vector<Puzzle> puzzles = read(
      "# A comment\n7k/8/6K1/8/8/8/8/RR6 w - - bm Ra8# Rb8 +; id \"a; b\"; hmvc 12;\n"
      "7k/8/6K1/8/8/8/8/RR6 w - - 3 9 ; am Kf5");
  ASSERT_EQ(puzzles.size(), 2U);
  EXPECT_EQ(puzzles[0].id, "a; b");
  EXPECT_EQ(puzzles[0].best.size(), 2U);
  EXPECT_EQ(puzzles[0].start.rule50(), 12);
  EXPECT_EQ(puzzles[1].avoid.size(), 1U);
  EXPECT_EQ(puzzles[1].start.setup().move_number, 9);
}

TEST_F(Puzzles, ALineMayEndInANulByte) {
  const std::string line = "7k/8/6K1/8/8/8/8/RR6 w - - ; bm Ra8; id a";
  EXPECT_EQ(read(line + '\0' + '\n' + line + '\0').at(1).id, "a");
  EXPECT_FILE_ERROR(read(line + '\0' + 'b'), "NUL");
}

TEST_F(Puzzles, ABadOneIsNamedByItsLine) {
  EXPECT_FILE_ERROR(read(row + "two," + fen + ",h8h7 a1a8,900"), "puzzles:2: h8h7 is illegal");
  EXPECT_FILE_ERROR(read(row + "two," + fen + ",h8g8,900"), "puzzles:2: the puzzle has 1 move");
  EXPECT_FILE_ERROR(read("one," + fen + ",h8g8 a1a8,hard"), "puzzles:1: the rating");
  EXPECT_FILE_ERROR(read(fen), "puzzles:1: the position has no move to find");
  EXPECT_FILE_ERROR(read("[Event \"?\"]\n1. e4 *"), "does not start with a puzzle");
}

TEST_F(Puzzles, AnyMateSolvesAndAnotherMoveFails) {
  const Contestant solver = Contestant::from_net("net", testing::fresh_net(), {}, {.nodes = 2000});
  const PuzzleResults results =
      solve_puzzles(solver, read(row + "two," + fen + ",h8g8 b1b8,900,,,,mate\n" +
                                 "forced,7k/8/6K1/8/8/8/8/R7 w - -,a1a2 h8g8 a2a7 g8f8,900\n" +
                                 "other,7k/8/6K1/8/8/8/8/R7 w - -,a1a2 h8g8 a2a7 g8h8,900\n"));
  EXPECT_EQ(results.score.solved(), 3);
  EXPECT_THAT(results.failed, ::testing::ElementsAre(3));
  EXPECT_EQ(results.themes.at("mate").solved(), 2);
  EXPECT_EQ(results.themes.at("short").puzzles(), 1);
}

TEST_F(Puzzles, AnEnginesCrashCostsOnlyItsOwnPuzzle) {
  std::string rows;
  for (int i = 0; i < 12; ++i) rows += row;
  const std::vector<Puzzle> puzzles = read(rows);
  std::string warnings;
  // The engine counts its searches in a file, and crashes in those that pass the test.
  const auto solve = [&](const std::string& test) {
    const std::string count = "'" + (dir / "count").string() + "'";
    write_file(dir / "count", "");
    write_file(dir / "engine",
               "while read -r line; do case $line in\n"
               "uci) echo 'option name Threads type spin'; echo uciok;; isready) echo readyok;;\n"
               "go*) echo >>" +
                   count + "; [ $(wc -l <" + count + ") " + test +
                   " ] && exit 1; echo bestmove a1a8;;\nesac; done\n");
    warnings.clear();
    return solve_puzzles(Contestant::load("uci:sh '" + (dir / "engine").string() + "'",
                                          {{"Threads", "1024"}}, {.nodes = 1}),
                         puzzles,
                         {.on_warning = [&](const std::string& line) { warnings += line; }});
  };
  const PuzzleResults once = solve("-eq 3");
  EXPECT_EQ(once.score.solved(), 11);
  EXPECT_THAT(once.failed, ::testing::ElementsAre(2));
  EXPECT_EQ(once.forfeits, 1);
  EXPECT_THAT(warnings, ::testing::ContainsRegex("puzzle one: .* crashed"));

  const PuzzleResults for_good = solve("-ge 3");
  EXPECT_EQ(for_good.score.puzzles(), 2);
  EXPECT_EQ(for_good.score.solved(), 2);
  EXPECT_FILE_ERROR(solve("-ge 1"), "crashed");
}

TEST(PuzzleScore, TheIntervalHoldsTheSolversRating) {
  RandomStream draws(RandomKey(1));
  int held = 0;
  for (int trial = 0; trial < 200; ++trial) {
    PuzzleScore score;
    for (int i = 0; i < 300; ++i) {
      const int rating = 600 + 100 * static_cast<int>(draws.below(20));
      score.add(rating, draws.uniform() < 1 / (1 + std::pow(10, (rating - 1400) / 400.0)));
    }
    held += score.rating()->low < 1400 && 1400 < score.rating()->high ? 1 : 0;
    EXPECT_LT(score.rating()->high - score.rating()->low, 200);
  }
  EXPECT_NEAR(held, 192, 7);

  PuzzleScore perfect;
  perfect.add(std::nullopt, true);
  EXPECT_FALSE(perfect.rating());
  perfect.add(1000, true);
  EXPECT_TRUE(std::isfinite(perfect.rating()->high));
}

TEST(PuzzlesGolden, MaiaSolvesAsManyAsInLc0) {
  SKIP_WITHOUT_SHARED();
  const auto data = testing::shared_dir() / "data";
  const Contestant maia =
      Contestant::load(data / "nets/maia-1900.pb.gz", {}, {.precision = Precision::kF32});
  const PuzzleScore score =
      solve_puzzles(maia, read_puzzles({data / "puzzles/lichess-1000.csv"})).score;
  EXPECT_EQ(score.puzzles(), 1000);
  EXPECT_NEAR(static_cast<double>(score.solved()), 363, 5);
  EXPECT_EQ(read_puzzles({data / "puzzles/wac.epd", data / "puzzles/bratko-kopec.epd"}).size(),
            324U);
}

}  // namespace
}  // namespace tabiya::leela
