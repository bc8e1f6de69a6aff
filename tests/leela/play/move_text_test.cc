#include "tabiya/leela/play/move_text.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tabiya/chess/error.h"
#include "tabiya/chess/fen.h"
#include "tabiya/chess/san.h"

namespace tabiya::leela {
namespace {

constexpr const char* kStartingFen = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1";
constexpr const char* kPawnOrBishopTakes = "4k3/P7/8/8/2n5/1P6/8/4KB1R w K - 0 1";
constexpr const char* kOnlyPawnTakes = "4k3/8/8/8/2n5/1P6/8/4K3 w - - 0 1";

std::string san_of_typed(const char* fen, const std::string& typed) {
  chess::History game(chess::parse_fen(fen));
  play_move_text(game, typed);
  return chess::to_san(game.move(0), game.position(0));
}

TEST(MoveText, AMoveMayBeTypedInAnyLetterCase) {
  for (const char* typed : {"Nf3", "nf3", "NF3", "G1F3", "G1f3"})
    EXPECT_EQ(san_of_typed(kStartingFen, typed), "Nf3") << typed;
  for (const char* typed : {"E4", "E2E4", "E2e4"})
    EXPECT_EQ(san_of_typed(kStartingFen, typed), "e4") << typed;
  for (const char* typed : {"B4", "B2B4"}) EXPECT_EQ(san_of_typed(kStartingFen, typed), "b4");
  EXPECT_EQ(san_of_typed(kPawnOrBishopTakes, "A7A8Q"), "a8=Q+");
  EXPECT_EQ(san_of_typed("4k3/8/8/8/8/8/8/4K2R w K - 0 1", "o-o"), "O-O");
  EXPECT_EQ(san_of_typed(kPawnOrBishopTakes, "be2"), "Be2");
}

TEST(MoveText, TheLetterCaseTellsAPawnFromABishop) {
  EXPECT_EQ(san_of_typed(kPawnOrBishopTakes, "bxc4"), "bxc4");
  EXPECT_EQ(san_of_typed(kPawnOrBishopTakes, "Bxc4"), "Bxc4");
  EXPECT_EQ(san_of_typed(kPawnOrBishopTakes, "BXC4"), "Bxc4");
  EXPECT_EQ(san_of_typed(kOnlyPawnTakes, "BXC4"), "bxc4");
  EXPECT_THROW(san_of_typed(kOnlyPawnTakes, "Bxc4"), chess::Error);
  EXPECT_THAT([] { san_of_typed(kStartingFen, "nf6"); },
              ::testing::ThrowsMessage<chess::Error>(::testing::HasSubstr("Nf6 is illegal")));
}

}  // namespace
}  // namespace tabiya::leela
