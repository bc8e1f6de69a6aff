#include "tabiya/chess/history.h"

#include <gmock/gmock.h>

#include <map>
#include <sstream>

#include "tabiya/chess/fen.h"
#include "tabiya/chess/moves.h"
#include "tabiya/chess/pgn_writer.h"
#include "tabiya/chess/uci.h"

namespace tabiya::chess {
namespace {

History after(const std::string& moves, const Position& start = Position::start()) {
  History game(start);
  std::istringstream words(moves);
  for (std::string word; words >> word;) game.play(parse_uci(word, game.current()));
  return game;
}

TEST(History, UndoRestoresThePositionAndItsRepetitions) {
  History game = after("g1f3 g8f6 f3g1 f6g8 b1c3 b8c6 c3b1 c6b8");
  EXPECT_EQ(game.repetitions(8), 2);
  EXPECT_EQ(game.repetition_distance(8), 4);
  game.undo(4);
  EXPECT_EQ(game.current(), after("g1f3 g8f6 f3g1 f6g8").current());
  EXPECT_EQ(game.repetitions(game.plies()), 1);
  EXPECT_EQ(to_uci(game.move(3)), "f6g8");
  game.undo();
  EXPECT_EQ(game.repetition_distance(game.plies()), 0);
}

TEST(History, ExtendsOnlyTheSameMovesFromTheSameStart) {
  EXPECT_TRUE(after("e2e4 e7e5").extends(after("e2e4")));
  EXPECT_TRUE(after("e2e4").extends(after("e2e4")));
  EXPECT_FALSE(after("e2e4").extends(after("e2e4 e7e5")));
  EXPECT_FALSE(after("g1f3 g8f6 b1c3").extends(after("b1c3 g8f6 g1f3")));
  EXPECT_FALSE(History(after("e2e4").current()).extends(History()));
}

void collect(const Position& position, int depth, std::map<uint64_t, Position>& seen) {
  const auto [entry, is_new] = seen.emplace(position.hash(), position);
  ASSERT_TRUE(entry->second.repeats(position)) << to_fen(position);
  if (depth == 0) return;
  for (const Move move : legal_moves(position)) collect(position.after(move), depth - 1, seen);
}

TEST(PositionHash, IsEqualExactlyForRepeatedPositions) {
  std::map<uint64_t, Position> seen;
  collect(parse_fen("r3k2r/p1ppqpb1/bn2pnp1/3PN3/1p2P3/2N2Q1p/PPPBBPPP/R3K2R w KQkq -"), 3, seen);
  for (const char* rest : {"w KQ -", "w K -", "w - -", "b - -", "b - e3"})
    collect(parse_fen(std::string("4k3/8/8/8/3pP3/8/8/R3K2R ") + rest), 0, seen);
  EXPECT_GT(seen.size(), 50'000U);
  EXPECT_EQ(after("g1f3 g8f6 f3g1 f6g8").current().hash(), Position::start().hash());
}

TEST(PgnWriter, NamesAnotherStartAndChess960) {
  const std::string fen = "r5kr/8/8/8/8/8/8/RK5R b KQkq - 0 7";
  const History game = after("g8h8", parse_fen(fen));
  EXPECT_EQ(pgn_text({{{"Result", "*"}}}, std::vector{game.move(0)}, game.position(0)),
            "[Result \"*\"]\n[Variant \"Chess960\"]\n[SetUp \"1\"]\n[FEN \"" + fen +
                "\"]\n\n7... O-O *\n\n");
  EXPECT_FALSE(Position::start().needs_chess960());
}

}  // namespace
}  // namespace tabiya::chess
