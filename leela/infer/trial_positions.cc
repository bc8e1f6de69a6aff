#include "tabiya/leela/infer/trial_positions.h"

#include <array>
#include <string_view>

#include "tabiya/chess/uci.h"

namespace tabiya::leela {
namespace {

constexpr int kPlies = 88;
/// This is near kPlies over the golden ratio, and has no divisor in common with it.
constexpr int kStride = 53;

/// Stockfish played these against itself at 3,000 nodes, after two random plies.
constexpr std::array<std::string_view, 4> kGames = {
    "b2b3 g8f6 d2d4 c7c5 c1b2 c5d4 d1d4 b8c6 d4d1 e7e5 a2a3 d7d5 e2e3 f8d6 g1f3 e8g8 f1e2 f8e8 "
    "e1g1 d6c7 c2c4 e5e4 f3d4 a7a6 d4c6 b7c6 c4d5 c6d5 b2d4 a8b8 b1c3 h7h5 d4f6 d8d6 g2g3 d6f6 "
    "c3d5 f6e5 d5c7 e5c7 b3b4 c8h3 f1e1 e8d8 d1a4 d8d2 a4a6 c7c2 a6c4 b8c8 c4c2 c8c2 e2f1 h3g4 "
    "e1c1 c2b2 a1b1 d2c2 b4b5 g7g5 a3a4 h5h4 a4a5 g8h7 a5a6 h7g7 a6a7 c2c1 b1c1 b2a2 b5b6 h4h3 "
    "b6b7 a2a7 b7b8q a7e7 b8d8 g4e6 d8e7 g5g4 e7g5 g7h8 g5f6 h8h7 c1c7 e6a2 c7c8 a2b3 ",
    "e2e3 f7f6 d2d4 f6f5 f1d3 e7e6 g1f3 g8f6 e1g1 f8e7 b1d2 d7d5 f3e5 e8g8 c2c4 b8d7 d3e2 a7a5 "
    "e5d3 f8f7 d2f3 d5c4 d3f4 d7b6 f3g5 a5a4 d1c2 f6d5 g5f7 g8f7 e2c4 d5f4 e3f4 b6c4 c2c4 b7b6 "
    "f1e1 d8d7 c1d2 c8a6 c4c3 a6b7 a1c1 a8c8 a2a3 c7c5 d4c5 c8c5 c3e3 d7d5 f2f3 c5c1 e1c1 e7c5 "
    "c1c5 d5c5 e3c5 b6c5 d2e3 c5c4 e3c5 f7g6 g1f2 b7d5 f2e3 g6h6 c5f8 h6g6 e3d4 h7h6 f8b4 g6h5 "
    "d4c5 g7g5 f4g5 h6g5 c5b5 g5g4 f3f4 d5g2 b4e7 e6e5 f4e5 f5f4 b5a4 h5g6 a4b4 g6f5 ",
    "b2b4 e7e5 c1b2 f8b4 b2e5 g8f6 c2c3 b4e7 e2e3 e8g8 g1f3 d7d5 e5f6 e7f6 d2d4 c8e6 b1d2 c7c5 "
    "f1e2 b8c6 d1c2 g7g6 d4c5 d8a5 f3d4 a5c5 d4e6 f7e6 a1c1 c6a5 e1g1 a8c8 d2b3 c5a3 b3a5 c8c3 "
    "c2b1 a3a5 c1c3 a5c3 b1b7 c3b2 b7a6 b2b6 a6d3 d5d4 e3e4 f8c8 f1b1 b6c6 g2g3 c6c2 a2a4 c2d3 "
    "e2d3 c8c3 d3f1 d4d3 b1d1 c3c4 a4a5 c4e4 d1d3 e4a4 d3d7 a4a5 f1c4 a5a1 g1g2 a1e1 d7a7 e1e4 "
    "a7c7 f6d8 c7c8 e4d4 g2f3 g8g7 c4f1 d4d2 f3e3 d8a5 c8c1 g7f8 c1c8 f8e7 c8a8 d2a2 ",
    "a2a4 c7c5 e2e4 b8c6 f1b5 d7d5 d2d3 d5e4 b5c6 b7c6 d3e4 d8d1 e1d1 g7g6 c1e3 f8g7 d1c1 a8b8 "
    "b1c3 g7d4 g1f3 d4e3 f2e3 g8f6 f3e5 b8b7 e5c6 e8g8 h1d1 f6g4 d1d5 c5c4 d5a5 b7d7 a5a7 d7a7 "
    "c6a7 c8b7 a7b5 f7f5 c1d2 f5e4 c3d1 g4h2 a4a5 f8f6 b5a3 b7a6 d2c3 h7h5 a3c4 h5h4 b2b4 h2f1 "
    "c3b3 g6g5 d1c3 a6c4 b3c4 f6f8 a5a6 g5g4 a6a7 h4h3 a1f1 f8f1 a7a8q g8f7 g2h3 g4g3 a8e4 f1f6 "
    "c3e2 g3g2 e4g2 f7f8 g2e4 f6a6 b4b5 a6a4 c4d3 a4e4 d3e4 f8f7 e4e5 f7g8 c2c4 g8f7 "};

}  // namespace

NetInput trial_position(int index, InputFormat format) {
  const int round = index / static_cast<int>(kGames.size());
  const int which = index % static_cast<int>(kGames.size());
  const int plies = (round * kStride + which * (kPlies / 4 + 1) + 5) % kPlies;
  chess::History game;
  for (std::string_view moves = kGames[which]; game.plies() < plies;) {
    const size_t end = moves.find(' ');
    game.play(chess::parse_uci(moves.substr(0, end), game.current()));
    moves.remove_prefix(end + 1);
  }
  return NetInput::of(game, format);
}

}  // namespace tabiya::leela
