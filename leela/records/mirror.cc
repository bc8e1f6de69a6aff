#include "tabiya/leela/records/mirror.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "tabiya/leela/records/input_format.h"
#include "tabiya/leela/records/policy_index.h"

namespace tabiya::leela {
namespace {

constexpr size_t kBoardPlanes = 2 * chess::kPieceKinds + 1;

/// `now` and `before` are one side's planes on two consecutive boards. In Chess960 the king or the
/// rook may castle without moving.
bool has_castled(const uint64_t* now, const uint64_t* before) {
  const uint64_t king = now[chess::kKing];
  const uint64_t kings_way = king ^ before[chess::kKing];
  const uint64_t rooks_way = now[chess::kRook] ^ before[chess::kRook];
  if (before[chess::kKing] == 0) return false;  // The history ends here.
  if (kings_way != 0) {
    const int files = std::countr_zero(king) % 8 - std::countr_zero(before[chess::kKing]) % 8;
    return rooks_way != 0 || std::abs(files) > 1;
  }
  const uint64_t kings_rank = uint64_t{255} << (std::countr_zero(king) & 56);
  const uint64_t on_rank = rooks_way & kings_rank;
  return (on_rank & (king - 1)) != 0 && on_rank > king;
}

bool shows_castling(const Record& record) {
  for (size_t board = 0; board + kBoardPlanes < record.planes.size(); board += kBoardPlanes) {
    for (const size_t side : {board, board + chess::kPieceKinds}) {
      if (has_castled(&record.planes[side], &record.planes[side + kBoardPlanes])) return true;
    }
  }
  return record.castling != decltype(record.castling){};
}

}  // namespace

std::optional<Record> mirrored(const Record& record) {
  if (InputFormat{record.input_format}.is_canonical() || record.twin || shows_castling(record))
    return std::nullopt;
  Record mirror = record;
  for (uint64_t& plane : mirror.planes) plane = flip_files(plane);
  for (SparsePolicy::Entry& entry : mirror.policy.entries) entry.move = mirrored_index(entry.move);
  std::ranges::sort(mirror.policy.entries, {},
                    [](SparsePolicy::Entry entry) { return +entry.move; });
  for (uint16_t* move :
       {&mirror.played_idx, &mirror.best_idx, &mirror.opp_played_idx, &mirror.next_played_idx}) {
    if (*move < SparsePolicy::kSize) *move = mirrored_index(*move);
  }
  return mirror;
}

}  // namespace tabiya::leela
