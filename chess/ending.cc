#include "tabiya/chess/ending.h"

#include "tabiya/chess/moves.h"

namespace tabiya::chess {

bool cannot_mate(const Board& board) {
  constexpr Bitboard kDarkSquares = 0xaa55aa55aa55aa55;
  const Bitboard bishops = board.pieces(kBishop);
  const Bitboard others = board.occupied() & ~board.pieces(kKing);
  if (others == board.pieces(kKnight)) return !has_several(others);
  return others == bishops && ((bishops & kDarkSquares) == 0 || (bishops & ~kDarkSquares) == 0);
}

std::optional<Ending> ending_of(const History& game) {
  const Position& position = game.current();
  if (legal_moves(position).empty())
    return position.in_check() ? Ending{"checkmate", true} : Ending{"stalemate"};
  if (game.repetitions(game.plies()) >= 2) return Ending{"repetition"};
  if (position.rule50() >= 100) return Ending{"the fifty-move rule"};
  if (cannot_mate(position.board())) return Ending{"insufficient material"};
  return std::nullopt;
}

}  // namespace tabiya::chess
