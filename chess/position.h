#pragma once

#include <array>
#include <optional>

#include "tabiya/chess/types.h"

namespace tabiya::chess {

/// Where the pieces stand.
class Board {
 public:
  Bitboard occupied() const { return colors_[kWhite] | colors_[kBlack]; }
  Bitboard pieces(Color color) const { return colors_[color]; }
  Bitboard pieces(Piece piece) const { return kinds_[piece]; }
  Bitboard pieces(Color color, Piece piece) const { return colors_[color] & kinds_[piece]; }
  /// `color` must have a king.
  Square king(Color color) const { return lowest(pieces(color, kKing)); }
  std::optional<Piece> piece_on(Square square) const;

  /// Replaces whatever stands on `squares`.
  void put(Color color, Piece piece, Bitboard squares);
  void clear(Bitboard squares);

  /// The pieces of `color` that would attack `target` if only the `blockers` were occupied.
  Bitboard attackers(Color color, Square target, Bitboard blockers) const;

  friend bool operator==(const Board&, const Board&) = default;

 private:
  std::array<Bitboard, 2> colors_{};
  std::array<Bitboard, kPieceKinds> kinds_{};
};

enum class Wing : uint8_t { kQueenside, kKingside };

/// The squares of the king's rank that lie on that side of it.
Bitboard wing_of(Square king, Wing wing);
/// The rook that a bare castling right stands for, as FEN's K and Q do: the outermost one on that
/// wing. Nothing unless it and the king are on their back rank.
std::optional<Square> outermost_rook(const Board& board, Color color, Wing wing);

/// Where castling, given as a move, leaves the two pieces.
struct CastlingTargets {
  Square king = 0;
  Square rook = 0;
};
constexpr CastlingTargets castling_targets(Move castling) {
  const int rank = rank_of(castling.from());
  const bool kingside = castling.to() > castling.from();
  return {.king = square_at(kingside ? 6 : 2, rank), .rook = square_at(kingside ? 5 : 3, rank)};
}

/// The parts of a position, not yet checked.
struct Setup {
  Board board;
  Color to_move = kWhite;
  Bitboard castling_rooks = 0;       ///< The rooks that may still castle.
  std::optional<Square> en_passant;  ///< The square that a pawn has just passed over.
  int rule50 = 0;                    ///< Plies since the last capture or pawn move.
  int move_number = 1;

  friend bool operator==(const Setup&, const Setup&) = default;
};

/// A position of chess or Chess960 that can be played from.
class Position {
 public:
  static constexpr int kMaxPiecesPerSide = 16;

  /// Throws an Error that says why, if the position is impossible.
  explicit Position(const Setup& setup);
  /// The start of ordinary chess.
  static const Position& start();

  const Setup& setup() const { return setup_; }
  const Board& board() const { return setup_.board; }
  Color to_move() const { return setup_.to_move; }
  int rule50() const { return setup_.rule50; }
  /// A double step sets this square only if an enemy pawn stands beside the pawn, whether or not
  /// the capture is legal. A square that came from a Setup is kept in any case.
  std::optional<Square> en_passant() const { return setup_.en_passant; }
  /// The rook's square, or nothing if that castling right is lost.
  std::optional<Square> castling_rook(Color color, Wing wing) const;

  /// The pieces that give check.
  Bitboard checkers() const;
  bool in_check() const { return checkers() != 0; }

  /// is_castling() and after() need a legal move.
  bool is_castling(Move move) const { return contains(board().pieces(to_move()), move.to()); }
  Position after(Move move) const;

  /// Whether the two positions are equal, apart from the move counters.
  bool repeats(const Position& other) const;
  /// Positions that repeat each other have the same hash. It is not a stored format.
  uint64_t hash() const;
  /// Whether a castling right needs Chess960's rules: its king or rook is not on the usual square.
  bool needs_chess960() const;
  friend bool operator==(const Position&, const Position&) = default;

 private:
  Setup setup_;
};

}  // namespace tabiya::chess
