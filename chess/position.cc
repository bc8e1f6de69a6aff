#include "tabiya/chess/position.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "tabiya/chess/attacks.h"
#include "tabiya/chess/error.h"

namespace tabiya::chess {
namespace {

constexpr Bitboard kBackRanks = back_rank(kWhite) | back_rank(kBlack);

void check_material(const Board& board, Color color) {
  if (const int kings = std::popcount(board.pieces(color, kKing)); kings != 1) {
    throw Error(fmt::format("{} has {} kings, not 1", color_name(color), kings));
  }
  if (const int pawns = std::popcount(board.pieces(color, kPawn)); pawns > 8) {
    throw Error(fmt::format("{} has {} pawns, more than 8", color_name(color), pawns));
  }
  if (const int all = std::popcount(board.pieces(color)); all > Position::kMaxPiecesPerSide) {
    throw Error(fmt::format("{} has {} pieces, more than {}", color_name(color), all,
                            Position::kMaxPiecesPerSide));
  }
  if (const Bitboard stray = board.pieces(color, kPawn) & kBackRanks) {
    throw Error(fmt::format("a pawn cannot stand on {}", square_name(lowest(stray))));
  }
}

void check_castling(const Setup& setup) {
  Bitboard unexplained = setup.castling_rooks;
  for (const Color color : {kWhite, kBlack}) {
    const Bitboard rooks = unexplained & setup.board.pieces(color, kRook) & back_rank(color);
    for (const Wing wing : {Wing::kQueenside, Wing::kKingside}) {
      const Bitboard on_wing = rooks & wing_of(setup.board.king(color), wing);
      if (has_several(on_wing)) {
        throw Error(color_name(color) + " has two castling rights on one side of the king");
      }
      unexplained &= ~on_wing;
    }
  }
  if (unexplained != 0) {
    throw Error(fmt::format("castling with {} needs a rook there, and its king on the same rank",
                            square_name(lowest(unexplained))),
                "take out that castling right");
  }
}

void check_en_passant(const Setup& setup) {
  if (!setup.en_passant) return;
  const Square passed = *setup.en_passant;
  const Color mover = opponent(setup.to_move);
  const int step = pawn_step(mover);
  if (rank_of(seen_by(mover, passed)) == 2 &&
      contains(setup.board.pieces(mover, kPawn), passed + step) &&
      (setup.board.occupied() & (bit(passed) | bit(passed - step))) == 0) {
    return;
  }
  throw Error(fmt::format("no pawn of {} can just have passed the en-passant square {}",
                          color_name(mover), square_name(passed)),
              "write - in its place");
}

}  // namespace

std::optional<Piece> Board::piece_on(Square square) const {
  for (int piece = 0; piece < kPieceKinds; ++piece) {
    if (contains(kinds_[piece], square)) return static_cast<Piece>(piece);
  }
  return std::nullopt;
}

void Board::put(Color color, Piece piece, Bitboard squares) {
  clear(squares);
  colors_[color] |= squares;
  kinds_[piece] |= squares;
}

void Board::clear(Bitboard squares) {
  for (Bitboard& set : colors_) set &= ~squares;
  for (Bitboard& set : kinds_) set &= ~squares;
}

Bitboard Board::attackers(Color color, Square target, Bitboard blockers) const {
  return colors_[color] &
         ((pawn_attacks(opponent(color), target) & kinds_[kPawn]) |
          (knight_attacks(target) & kinds_[kKnight]) | (king_attacks(target) & kinds_[kKing]) |
          (bishop_attacks(target, blockers) & (kinds_[kBishop] | kinds_[kQueen])) |
          (rook_attacks(target, blockers) & (kinds_[kRook] | kinds_[kQueen])));
}

Bitboard wing_of(Square king, Wing wing) {
  return detail::kAttacks.rays[wing == Wing::kKingside ? detail::kEast : detail::kWest][king];
}

std::optional<Square> outermost_rook(const Board& board, Color color, Wing wing) {
  const Bitboard king = board.pieces(color, kKing) & back_rank(color);
  if (king == 0) return std::nullopt;
  const Bitboard rooks = board.pieces(color, kRook) & wing_of(lowest(king), wing);
  if (rooks == 0) return std::nullopt;
  return wing == Wing::kKingside ? highest(rooks) : lowest(rooks);
}

Position::Position(const Setup& setup) : setup_(setup) {
  for (const Color color : {kWhite, kBlack}) check_material(board(), color);
  check_castling(setup);
  check_en_passant(setup);
  const Color waiting = opponent(to_move());
  if (board().attackers(to_move(), board().king(waiting), board().occupied()) != 0) {
    throw Error(fmt::format("{} is in check, but {} is to move", color_name(waiting),
                            color_name(to_move())));
  }
  if (const int checks = std::popcount(checkers()); checks > 2) {
    throw Error(fmt::format("{} is in check from {} pieces, and no move gives more than 2 checks",
                            color_name(to_move()), checks));
  }
}

const Position& Position::start() {
  static const Position position = [] {
    constexpr Bitboard kOfWhite[kPieceKinds] = {0xff00, 0x42, 0x24, 0x81, 0x08, 0x10};
    Setup setup;
    for (const Color color : {kWhite, kBlack}) {
      for (int piece = 0; piece < kPieceKinds; ++piece) {
        setup.board.put(color, static_cast<Piece>(piece), all_seen_by(color, kOfWhite[piece]));
      }
    }
    setup.castling_rooks = setup.board.pieces(kRook);
    return Position(setup);
  }();
  return position;
}

std::optional<Square> Position::castling_rook(Color color, Wing wing) const {
  const Bitboard rook =
      setup_.castling_rooks & back_rank(color) & wing_of(board().king(color), wing);
  return rook == 0 ? std::nullopt : std::optional(lowest(rook));
}

Bitboard Position::checkers() const {
  return board().attackers(opponent(to_move()), board().king(to_move()), board().occupied());
}

Position Position::after(Move move) const {
  const Color us = to_move();
  const Square from = move.from();
  const Square to = move.to();
  const Piece piece = *board().piece_on(from);
  const bool captures = contains(board().pieces(opponent(us)), to);

  Position result = *this;
  Setup& next = result.setup_;
  next.to_move = opponent(us);
  next.rule50 = piece == kPawn || captures ? 0 : rule50() + 1;
  next.move_number += us == kBlack ? 1 : 0;
  next.castling_rooks &= ~(bit(from) | bit(to) | (piece == kKing ? back_rank(us) : 0));
  next.en_passant.reset();

  if (is_castling(move)) {
    const CastlingTargets targets = castling_targets(move);
    next.board.clear(bit(from) | bit(to));
    next.board.put(us, kKing, bit(targets.king));
    next.board.put(us, kRook, bit(targets.rook));
    return result;
  }
  next.board.clear(bit(from));
  next.board.put(us, move.promotion().value_or(piece), bit(to));
  if (piece != kPawn) return result;
  const Square behind = to - pawn_step(us);
  if (to == en_passant()) {
    next.board.clear(bit(behind));
  } else if (std::abs(to - from) == 16 &&
             (pawn_attacks(us, behind) & board().pieces(opponent(us), kPawn)) != 0) {
    next.en_passant = behind;
  }
  return result;
}

uint64_t Position::hash() const {
  uint64_t hash = 0;
  // Each step is a bijection in which every input bit reaches every output bit.
  const auto mix = [&](uint64_t word) {
    hash ^= word;
    hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
    hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
    hash ^= hash >> 32;
  };
  mix(board().pieces(kWhite));
  for (int piece = 0; piece < kPieceKinds; ++piece) mix(board().pieces(static_cast<Piece>(piece)));
  // Castling rooks are on the back ranks, which leaves the bits between them free.
  mix(setup_.castling_rooks | uint64_t{to_move()} << 8 | (en_passant() ? bit(*en_passant()) : 0));
  return hash;
}

bool Position::needs_chess960() const {
  return std::ranges::any_of(std::array{kWhite, kBlack}, [&](Color color) {
    const Bitboard rooks = setup_.castling_rooks & back_rank(color);
    return rooks != 0 &&
           (file_of(board().king(color)) != 4 || (rooks & ~all_seen_by(color, 0x81)) != 0);
  });
}

bool Position::repeats(const Position& other) const {
  return board() == other.board() && to_move() == other.to_move() &&
         setup_.castling_rooks == other.setup_.castling_rooks && en_passant() == other.en_passant();
}

}  // namespace tabiya::chess
