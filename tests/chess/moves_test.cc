#include "tabiya/chess/moves.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <set>

#include "tabiya/chess/fen.h"
#include "tabiya/chess/history.h"
#include "tabiya/chess/uci.h"

namespace tabiya::chess {
namespace {

int64_t perft(const Position& position, int depth) {
  const MoveList moves = legal_moves(position);
  if (depth == 1) return moves.size();
  int64_t leaves = 0;
  for (const Move move : moves) leaves += perft(position.after(move), depth - 1);
  return leaves;
}

struct PerftCase {
  const char* fen;
  int depth;
  int64_t leaves;
};

// The published counts.
constexpr PerftCase kOrdinary[] = {
    {"rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1", 5, 4865609},
    {"r3k2r/p1ppqpb1/bn2pnp1/3PN3/1p2P3/2N2Q1p/PPPBBPPP/R3K2R w KQkq -", 4, 4085603},
    {"8/2p5/3p4/KP5r/1R3p1k/8/4P1P1/8 w - -", 5, 674624},
    {"r3k2r/Pppp1ppp/1b3nbN/nP6/BBP1P3/q4N2/Pp1P2PP/R2Q1RK1 w kq - 0 1", 4, 422333},
    {"rnbq1k1r/pp1Pbppp/2p5/8/2B5/8/PPP1NnPP/RNBQK2R w KQ - 1 8", 4, 2103487},
    {"r4rk1/1pp1qppp/p1np1n2/2b1p1B1/2B1P1b1/P1NP1N2/1PP1QPPP/R4RK1 w - - 0 10", 3, 89890},
    {"R6R/3Q4/1Q4Q1/4Q3/2Q4Q/Q4Q2/pp1Q4/kBNN1KB1 w - - 0 1", 1, 218}};
constexpr PerftCase kChess960[] = {
    {"bqnb1rkr/pp3ppp/3ppn2/2p5/5P2/P2P4/NPP1P1PP/BQ1BNRKR w HFhf - 2 9", 4, 326672},
    {"2nnrbkr/p1qppppp/8/1ppb4/6PP/3PP3/PPP2P2/BQNNRBKR w HEhe - 1 9", 4, 667366},
    {"b1q1rrkb/pppppppp/3nn3/8/P7/1PPP4/4PPPP/BQNNRKRB w GE - 1 9", 4, 273318},
    {"qbbnnrkr/2pp2pp/p7/1p2pp2/8/P3PP2/1PPP1KPP/QBBNNR1R w hf - 0 9", 4, 382958},
    {"1nbbnrkr/p1p1ppp1/3p4/1p3P1p/3Pq2P/8/PPP1P1P1/QNBBNRKR w HFhf - 0 9", 4, 1171749}};

TEST(Perft, OrdinaryChess) {
  for (const auto& [fen, depth, leaves] : kOrdinary) {
    EXPECT_EQ(perft(parse_fen(fen), depth), leaves) << fen;
  }
}

TEST(Perft, Chess960) {
  for (const auto& [fen, depth, leaves] : kChess960) {
    EXPECT_EQ(perft(parse_fen(fen), depth), leaves) << fen;
  }
}

TEST(Moves, ACastlingRookMayBeShieldingTheKingsTarget) {
  const Move castling(2, 1);
  EXPECT_TRUE(legal_moves(parse_fen("4k3/8/8/8/8/8/8/nRK5 w B -")).contains(castling));
  EXPECT_FALSE(legal_moves(parse_fen("4k3/8/8/8/8/8/8/rRK5 w B -")).contains(castling));
}

TEST(Moves, CastlingMayLeaveEitherPieceInPlaceOrSwapThem) {
  const auto after = [](const char* fen, const char* move) {
    const Position position = parse_fen(fen);
    return to_fen(position.after(parse_uci(move, position)));
  };
  EXPECT_EQ(after("4k3/8/8/8/8/8/8/6KR w H - 5 9", "g1h1"), "4k3/8/8/8/8/8/8/5RK1 b - - 6 9");
  EXPECT_EQ(after("4k3/8/8/8/8/8/8/5KR1 w G - 5 9", "f1g1"), "4k3/8/8/8/8/8/8/5RK1 b - - 6 9");
  EXPECT_EQ(after("3r2k1/8/8/8/8/8/8/4K3 b d - 5 9", "g8d8"), "2kr4/8/8/8/8/8/8/4K3 w - - 6 10");
}

RC_GTEST_PROP(Moves, RandomGamesStayPossibleAndSurviveText, ()) {
  const PerftCase start =
      *rc::gen::oneOf(rc::gen::elementOf(std::vector(kOrdinary, kOrdinary + 6)),
                      rc::gen::elementOf(std::vector(kChess960, kChess960 + 5)));
  History game(parse_fen(start.fen));
  for (const uint16_t draw : *rc::gen::arbitrary<std::vector<uint16_t>>()) {
    const Position position = game.current();
    const MoveList moves = legal_moves(position);
    if (moves.empty()) break;
    std::set<std::string> texts;
    for (const Move move : moves) RC_ASSERT(texts.insert(to_standard_uci(move, position)).second);
    const Move move = moves[draw % moves.size()];
    RC_ASSERT(parse_uci(to_uci(move), position) == move);
    RC_ASSERT(parse_uci(to_standard_uci(move, position), position) == move);

    game.play(move);
    // Parsing also refuses a king left in check, and rights or an en-passant square left behind.
    RC_ASSERT(parse_fen(to_fen(game.current())) == game.current());
    int earlier = 0;
    for (int ply = 0; ply < game.plies(); ++ply) {
      earlier += game.position(ply).repeats(game.current()) ? 1 : 0;
    }
    RC_ASSERT(game.repetitions(game.plies()) == earlier);
  }
}

int repetitions_after(const char* fen, std::initializer_list<const char*> moves) {
  History game(parse_fen(fen));
  for (const char* move : moves) game.play(parse_uci(move, game.current()));
  return game.repetitions(game.plies());
}

TEST(History, ARepetitionNeedsTheSameRightsAndEnPassantSquare) {
  const auto there_and_back = {"e1d1", "e8d8", "d1e1", "d8e8"};
  EXPECT_EQ(repetitions_after("4k3/8/8/8/8/8/8/4K2R w - - 50", there_and_back), 1);
  EXPECT_EQ(repetitions_after("4k3/8/8/8/8/8/8/4K2R w K -", there_and_back), 0);
  EXPECT_EQ(repetitions_after("4k3/8/8/p7/8/8/8/4K3 w - a6", there_and_back), 0);
  EXPECT_EQ(repetitions_after("4k3/8/8/8/8/8/8/4K2R w - -",
                              {"e1d1", "e8d8", "d1e1", "d8e8", "h1h2", "e8d8", "h2h1", "d8e8"}),
            2);
}

TEST(History, ADoubleStepMattersOnlyBesideAnEnemyPawn) {
  const auto moves = {"a2a4", "e8d8", "e1d1", "d8e8", "d1e1"};
  EXPECT_EQ(repetitions_after("4k3/8/8/8/7p/8/P7/4K3 w - -", moves), 1);
  EXPECT_EQ(repetitions_after("4k3/8/8/8/1p6/8/P7/4K3 w - -", moves), 0);
}

}  // namespace
}  // namespace tabiya::chess
