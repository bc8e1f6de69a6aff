#include "tabiya/leela/games/result_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tabiya/leela/records/policy_index.h"

namespace tabiya::leela {
namespace {

bool may_be_in_tables(const chess::Position& position) {
  constexpr int kMaxTablePieces = 7;
  return std::popcount(position.board().occupied()) <= kMaxTablePieces;
}

/// Deblundering replaces the result of a bad move by the value of the best one.
bool may_be_deblundered(const Record& record) {
  return record.best.q > record.played.q && record.result.q > record.played.q;
}

void check_one_winner(const Game& game, const chess::History& history) {
  constexpr size_t kMinRecordsOfAPattern = 4;
  // After a mistake in an ending, tablebases give each side a win in turn, but not throughout.
  const bool is_uniform =
      game.size() >= kMinRecordsOfAPattern && std::ranges::all_of(game, [&](const Record& record) {
        return record.result.q == game[0].result.q;
      });
  for (int ply = 1; ply < std::ssize(game); ++ply) {
    const float q = game[ply].result.q;
    if (std::abs(q) != 1 || game[ply - 1].result.q != q) continue;
    if (!is_uniform && (may_be_in_tables(history.position(ply)) ||
                        may_be_deblundered(game[ply - 1]) || may_be_deblundered(game[ply]))) {
      continue;
    }
    throw BadGame(q > 0 ? "has a win for both sides" : "has a loss for both sides",
                  fmt::format("result_q is {} in records {} and {}", q, ply - 1, ply));
  }
}

void check_last_move(const Record& last, const chess::Position& position) {
  if (last.visits == 0) return;  // Records from before V6 do not name the move.
  const chess::MoveList moves = chess::legal_moves(position);
  const auto* played = std::ranges::find(moves, last.played_idx, [&](chess::Move move) {
    return policy_index(move, position.to_move(), transform_of(last));
  });
  if (played == moves.end()) return;
  const chess::Position end = position.after(*played);
  if (!chess::legal_moves(end).empty()) return;
  const float q = last.result.q;
  // Tablebases and deblundering may give a win to the side that threw it away by stalemating. They
  // leave the value of the played move at 0.
  const bool is_wrong = end.in_check()
                            ? q < 0 || (q == 0 && !may_be_in_tables(position))
                            : q != 0 && (last.played.q != 0 ||
                                         !(may_be_in_tables(position) || may_be_deblundered(last)));
  if (!is_wrong) return;
  throw BadGame("has a result that contradicts the board",
                fmt::format("{}'s last move {}, but its result_q is {}",
                            chess::color_name(position.to_move()),
                            end.in_check() ? "mates" : "stalemates", q));
}

}  // namespace

void check_results(const Game& game, const Replay& replayed) {
  check_one_winner(game, replayed.history);
  check_last_move(game.back(), replayed.history.current());
}

}  // namespace tabiya::leela
