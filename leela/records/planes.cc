#include "tabiya/leela/records/planes.h"

#include <algorithm>

namespace tabiya::leela {
namespace {

using chess::Board;
using chess::Color;
using chess::Position;

constexpr int kSlots = 8;
constexpr int kPlanesPerSlot = 2 * chess::kPieceKinds + 1;
constexpr int kFirstCastlingPlane = kSlots * kPlanesPerSlot;
constexpr int kBlackToMovePlane = 108;
constexpr int kRule50Plane = 109;
constexpr int kOnesPlane = 111;
constexpr uint64_t kAllSquares = ~uint64_t{0};

uint64_t all_if(bool condition) { return condition ? kAllSquares : 0; }

void write_slot(InputPlanes& planes, int slot, Color us, const Board& board, bool repeated) {
  int plane = slot * kPlanesPerSlot;
  for (const Color color : {us, chess::opponent(us)}) {
    for (int piece = 0; piece < chess::kPieceKinds; ++piece) {
      planes.masks[plane++] =
          chess::all_seen_by(us, board.pieces(color, static_cast<chess::Piece>(piece)));
    }
  }
  planes.masks[plane] = all_if(repeated);
}

int most_stand_ins(const Position& first, HistoryFill fill) {
  if (fill == HistoryFill::kNo) return first.en_passant() ? 1 : 0;
  return fill == HistoryFill::kFenOnly && first.repeats(Position::start()) ? 0 : kSlots;
}

Board stand_in_for(const Position& first) {
  Board board = first.board();
  if (const auto passed = first.en_passant()) {
    const Color mover = chess::opponent(first.to_move());
    board.clear(chess::bit(*passed + chess::pawn_step(mover)));
    board.put(mover, chess::kPawn, chess::bit(*passed - chess::pawn_step(mover)));
  }
  return board;
}

}  // namespace

InputPlanes encode_planes(const chess::History& history, HistoryFill fill) {
  const Position& current = history.current();
  const Color us = current.to_move();
  InputPlanes planes;
  planes.values.fill(1);

  const int known = std::min(history.plies() + 1, kSlots);
  for (int slot = 0; slot < known; ++slot) {
    const int ply = history.plies() - slot;
    write_slot(planes, slot, us, history.position(ply).board(), history.repetitions(ply) > 0);
  }
  const Position& first = history.position(0);
  const int filled = std::min(known + most_stand_ins(first, fill), kSlots);
  for (int slot = known; slot < filled; ++slot) {
    write_slot(planes, slot, us, stand_in_for(first), /*repeated=*/false);
  }

  int plane = kFirstCastlingPlane;
  for (const Color color : {us, chess::opponent(us)}) {
    for (const chess::Wing wing : {chess::Wing::kQueenside, chess::Wing::kKingside}) {
      planes.masks[plane++] = all_if(current.castling_rook(color, wing).has_value());
    }
  }
  planes.masks[kBlackToMovePlane] = all_if(us == chess::kBlack);
  planes.masks[kRule50Plane] = kAllSquares;
  planes.values[kRule50Plane] = static_cast<float>(current.rule50());
  planes.masks[kOnesPlane] = kAllSquares;
  return planes;
}

}  // namespace tabiya::leela
