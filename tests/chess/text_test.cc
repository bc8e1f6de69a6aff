#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "tabiya/chess/error.h"
#include "tabiya/chess/fen.h"
#include "tabiya/chess/moves.h"
#include "tabiya/chess/uci.h"

namespace tabiya::chess {
namespace {

using ::testing::HasSubstr;
using Cases = std::vector<std::pair<std::string, std::string>>;

std::string error_of(const auto& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

TEST(Fen, OrdinaryVariationsGiveTheSamePosition) {
  const std::string board = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR";
  EXPECT_EQ(to_fen(Position::start()), board + " w KQkq - 0 1");
  for (const char* rest : {" w KQkq -", " w KQkq - 0", " w HAha - 0 0", "\tw  qkQK - 0 1\r\n"}) {
    EXPECT_TRUE(parse_fen(board + rest) == Position::start()) << rest;
  }
}

TEST(Fen, OnlyAnInnerRookIsNamedByItsFile) {
  EXPECT_EQ(to_fen(parse_fen("rr2k3/8/8/8/8/8/8/4K1RR w Ga - 3 7")),
            "rr2k3/8/8/8/8/8/8/4K1RR w Gq - 3 7");
  EXPECT_EQ(parse_fen("4k3/8/8/8/8/8/8/4K1RR w K -").castling_rook(kWhite, Wing::kKingside), 7);
}

TEST(Fen, ARefusalNamesTheCause) {
  const Cases cases = {{"", "4 to 6 fields, not 0"},
                       {std::string(1000, '8'), "at most 256"},
                       {"4k3/8/8/8/8/8/4K3 w - -", "7 ranks"},
                       {"4k3/8/8/8/8/8/8/4K4 w - -", "rank 1, \"4K4\", has 9 squares"},
                       {"4k3p/8/8/8/8/8/8/4K3 w - -", "has 9 squares"},
                       {"4k3/8/8/3x4/8/8/8/4K3 w - -", "'x', which is not a piece"},
                       {"4k3/8/8/8/8/8/8/4K3 white - -", "not w or b"},
                       {"8/8/8/8/8/8/8/4K3 w - -", "Black has 0 kings"},
                       {"4k3/8/8/8/8/8/8/K3K3 w - -", "White has 2 kings"},
                       {"4k3/8/8/8/8/P7/PPPPPPPP/4K3 w - -", "9 pawns"},
                       {"4k3/8/8/8/8/NNNNNNNN/NNNNNNNN/4K3 w - -", "17 pieces"},
                       {"P3k3/8/8/8/8/8/8/4K3 w - -", "cannot stand on a8"},
                       {"4k3/8/8/8/8/8/4R3/4K3 w - -", "Black is in check, but White"},
                       {"4k3/8/8/8/8/3n1n2/8/r3K3 w - -", "3 pieces"},
                       {"4k3/8/8/8/8/8/8/R3K3 w K -", "right K needs White's king"},
                       {"4k3/8/8/8/8/8/4K3/R7 w A -", "castling with a1"},
                       {"4k3/8/8/8/8/8/8/RR2K3 w AB -", "two castling rights"},
                       {"4k3/8/8/8/8/8/8/4K3 w X -", "'X' is not a castling right"},
                       {"4k3/8/8/8/8/8/8/4K3 w - e9", "not a square"},
                       {"4k3/8/8/8/8/8/8/4K3 w - e6", "en-passant square e6"},
                       {"4k3/8/8/8/4P3/8/8/4K3 w - e3", "en-passant square e3"},
                       {"4k3/8/8/8/8/8/8/4K3 w - - -1 1", "halfmove clock"},
                       {"4k3/8/8/8/8/8/8/4K3 w - - 0 99999999999", "move number"}};
  for (const auto& one : cases) {
    EXPECT_THAT(error_of([&] { parse_fen(one.first); }), HasSubstr(one.second)) << one.first;
  }
}

RC_GTEST_PROP(Fen, DamagedTextIsRefusedOrPlayable, ()) {
  std::string fen = "r3k2r/p1ppqpb1/bn2pnp1/3PN3/Pp2P3/2N2Q1p/1PPBBPPP/R3K2R b KQkq a3 0 1";
  fen[*rc::gen::resize(100, rc::gen::inRange<size_t>(0, fen.size()))] =
      *rc::gen::elementOf(std::string("pnbrqkPNBRQKaAhw1389/- \xff"));
  RC_SUCCEED_IF(!error_of([&] { parse_fen(fen); }).empty());
  const Position position = parse_fen(fen);
  for (const Move move : legal_moves(position)) {
    RC_ASSERT(parse_fen(to_fen(position.after(move))) == position.after(move));
  }
}

TEST(Uci, CastlingHasTwoNotations) {
  const Position ordinary = parse_fen("r3k2r/8/8/8/8/8/8/R3K2R b KQkq -");
  EXPECT_EQ(to_uci(parse_uci("e8c8", ordinary)), "e8a8");
  EXPECT_EQ(to_standard_uci(parse_uci("e8h8", ordinary), ordinary), "e8g8");

  const Position chess960 = parse_fen("4k3/8/8/8/8/8/8/5K1R w H -");
  EXPECT_FALSE(chess960.is_castling(parse_uci("f1g1", chess960)));
  EXPECT_EQ(to_standard_uci(parse_uci("f1h1", chess960), chess960), "f1h1");
}

TEST(Uci, ARefusalSaysWhatIsPossible) {
  const Position position = parse_fen("4k3/P7/8/8/8/8/8/4K2R w - -");
  EXPECT_EQ(parse_uci("a7a8N", position).promotion(), kKnight);
  const Cases cases = {{"Nf3", "not a move in UCI"},  {"a7a8k", "not a move in UCI"},
                       {"0000", "not a move in UCI"}, {"a7a8", "are a7a8q a7a8r a7a8b a7a8n"},
                       {"e1g1", "e1g1 is illegal"},   {"h1h8q", "illegal"},
                       {"e8e7", "White is to move"}};
  for (const auto& one : cases) {
    EXPECT_THAT(error_of([&] { parse_uci(one.first, position); }), HasSubstr(one.second));
  }
}

}  // namespace
}  // namespace tabiya::chess
