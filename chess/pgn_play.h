#pragma once

// Plays a PGN game on the board, and checks that all that the text says agrees with it.

#include <functional>
#include <string_view>
#include <variant>
#include <vector>

#include "tabiya/chess/history.h"
#include "tabiya/chess/moves.h"
#include "tabiya/chess/pgn.h"

namespace tabiya::chess {

struct PlayedPgn {
  History history;
  std::vector<Move> moves;
  std::string_view result;  ///< 1-0, 0-1, 1/2-1/2, or * if neither the text nor the board has one.
  bool ends_on_the_board = false;  ///< It ends in checkmate or stalemate.
};

/// It is called before each move is played, with the game so far and the legal moves.
using PgnMoveVisitor = std::function<void(const History&, Move, const MoveList& legal)>;

/// Returns the game, or its first fault. It must be chess or Chess960, with legal moves whose
/// numbers, result and final position agree. It may lack moves or a result, as an opening does.
std::variant<PlayedPgn, PgnFault> play_pgn(const PgnGame& game, const PgnMoveVisitor& visit = {});

}  // namespace tabiya::chess
