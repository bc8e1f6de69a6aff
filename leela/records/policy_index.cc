#include "tabiya/leela/records/policy_index.h"

#include <array>
#include <optional>

#include "tabiya/leela/records/policy_map.h"

namespace tabiya::leela {

using chess::Move;
using chess::seen_by;
using chess::Square;

namespace {

const std::array<int16_t, kCandidateMoves>& indices_of_candidates() {
  static const auto all = [] {
    std::array<int16_t, kCandidateMoves> indices{};
    int16_t index = 0;
    for (const int32_t candidate : policy_map()) indices[candidate] = index++;
    return indices;
  }();
  return all;
}

/// The squares are as the net sees them.
inline int candidate_of(Square from, Square to, std::optional<chess::Piece> promotion) {
  if (!promotion || promotion == chess::kKnight) return 64 * from + to;
  return kPairMoves + 24 * chess::file_of(from) + 3 * chess::file_of(to) +
         (chess::kQueen - *promotion);
}

}  // namespace

int policy_index(Move move, chess::Color mover, Transform transform) {
  return indices_of_candidates()[candidate_of(transform.square(seen_by(mover, move.from())),
                                              transform.square(seen_by(mover, move.to())),
                                              move.promotion())];
}

uint16_t mirrored_index(uint16_t index) {
  const int candidate = policy_map()[index];
  const int promotion = candidate - kPairMoves;
  // A promotion's candidate counts pairs of files, and three pieces for each.
  return indices_of_candidates()[promotion < 0
                                     ? candidate ^ (64 * 7 + 7)
                                     : kPairMoves + 3 * (63 - promotion / 3) + promotion % 3];
}

MoveSet policy_indices(const chess::MoveList& moves, chess::Color mover) {
  const auto& indices = indices_of_candidates();
  const Square turn = seen_by(mover, 0);
  MoveSet set{};
  for (const Move move : moves) {
    const auto index = static_cast<size_t>(
        indices[candidate_of(move.from() ^ turn, move.to() ^ turn, move.promotion())]);
    set[index / 64] |= uint64_t{1} << index % 64;
  }
  return set;
}

}  // namespace tabiya::leela
