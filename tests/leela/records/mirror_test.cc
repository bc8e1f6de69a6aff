#include "tabiya/leela/records/mirror.h"

#include <gmock/gmock.h>

#include "tabiya/leela/records/replay.h"
#include "tests/leela/records/sample_games.h"

namespace tabiya::leela::testing {
namespace {

std::string mirrorable_plies(const Game& game) {
  std::string plies;
  for (const Record& record : game) plies += mirrored(record) ? 'y' : 'n';
  return plies;
}

TEST(Mirror, GivesTheRecordsOfTheMirroredGame) {
  const Game game = game_of_moves("1n2k3/P5p1/8/7P/8/8/8/4K3 b - - 0 1",
                                  "g7g5 h5g6 e8d7 a7b8r d7c7 g6g7 c7b8 g7g8b");
  const Game other = game_of_moves("3k2n1/1p5P/8/P7/8/8/8/3K4 b - - 0 1",
                                   "b7b5 a5b6 d8e7 h7g8r e7f7 b6b7 f7g8 b7b8b");
  Game mirrors;
  for (const Record& record : game) mirrors.push_back(mirrored(record).value());
  for (size_t ply = 0; ply < game.size(); ++ply) {
    EXPECT_EQ(mirrors[ply].planes, other[ply].planes) << ply;
    EXPECT_EQ(mirrors[ply].played_idx, other[ply].played_idx) << ply;
    for (int move = 0; move < SparsePolicy::kSize; ++move)
      ASSERT_EQ(mirrors[ply].policy.at(move), other[ply].policy.at(move)) << ply;
  }
}

TEST(Mirror, LeavesOutWhatCastlingHasAPartIn) {
  const std::string rest = " e8d8 a2a3 d8e8 a3a4 e8d8 a4a5 d8e8 a5a6 e8d8";
  // The eighth record after the move is the first that does not show the board before it.
  EXPECT_EQ(mirrorable_plies(game_of_moves("4k3/8/8/8/8/8/P7/4K2R w K - 0 1", "e1g1" + rest)),
            "nnnnnnnnyy");
  EXPECT_EQ(mirrorable_plies(game_of_moves("4k3/8/8/8/8/8/P7/4K2R w K - 0 1", "h1f1" + rest)),
            "nyyyyyyyyy");
  // In Chess960 the king may stay where it is, and so may the rook.
  EXPECT_EQ(mirrorable_plies(game_of_moves("4k3/8/8/8/8/8/P7/6KR w K - 0 1", "g1h1" + rest)),
            "nnnnnnnnyy");
  EXPECT_EQ(mirrorable_plies(game_of_moves("4k3/8/8/8/8/8/P7/4KR2 w K - 0 1", "e1f1" + rest)),
            "nnnnnnnnyy");
}

TEST(Mirror, LeavesACanonicalFormatAlone) {
  Game game = played_game(0, 4, "4k3/p7/8/8/8/8/P7/4K3 w - - 0 1");
  convert_format(game, replay(game), {5});
  EXPECT_EQ(mirrorable_plies(game), "nnnn");
}

}  // namespace
}  // namespace tabiya::leela::testing
