#include "tabiya/leela/play/game_recorder.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "tabiya/leela/records/policy_index.h"
#include "tabiya/leela/records/replay.h"

namespace tabiya::leela {
namespace {

/// A policy_kld of 0 would mean that it is unknown.
constexpr float kMinKld = std::numeric_limits<float>::min();

Record::Value clamped(Value value) {
  const float q = std::clamp(value.q, -1.0F, 1.0F);
  return {q, std::clamp(value.d, 0.0F, 1 - std::abs(q)), value.m};
}

void set_policy(Record& record, const chess::Position& position, const SearchResult& search) {
  std::vector<SparsePolicy::Entry>& entries = record.policy.entries;
  const auto index_of = [&](chess::Move move) {
    return static_cast<uint16_t>(policy_index(move, position.to_move()));
  };
  const auto move_of = [](SparsePolicy::Entry entry) { return +entry.move; };
  // The search leaves out the legal moves that tablebases rule out.
  const chess::MoveList legal = chess::legal_moves(position);
  entries.clear();
  entries.reserve(legal.size());
  for (const chess::Move move : legal) entries.push_back({index_of(move), 0});
  std::ranges::sort(entries, {}, move_of);
  float kld = 0;
  for (const RootMove& move : search.moves) {
    std::ranges::lower_bound(entries, index_of(move.move), {}, move_of)->probability = move.target;
    if (move.target > 0) kld += move.target * std::log(move.target / std::max(move.prior, kMinKld));
  }
  record.policy_kld = std::max(kld, kMinKld);
  record.best_idx = index_of(search.moves.front().move);
  record.played_idx = index_of(search.played_move().move);
}

}  // namespace

const Record& GameRecorder::add(const chess::History& game, const SearchResult& search) {
  const chess::Position& position = game.current();
  Record& record = records_.emplace_back();
  if (records_.size() == 1) {
    encode_position(game, game.plies(), plain_format_for(position), record);
  } else {
    encode_after(records_[records_.size() - 2], game, record);
  }
  record.rule50_count = static_cast<uint8_t>(position.rule50());
  revise(static_cast<int>(records_.size()) - 1, position, search);
  return record;
}

void GameRecorder::revise(int index, const chess::Position& position, const SearchResult& search) {
  Record& record = records_.at(index);
  set_policy(record, position, search);
  record.visits = static_cast<uint32_t>(search.visits);
  record.root = clamped(search.value);
  record.orig = clamped(search.net_value.value());
  record.best = clamped(search.moves.front().value);
  record.played = clamped(search.played_move().value);
  if (search.moves.front().proof == Proof::kWin ||
      std::ranges::count(search.moves, Proof::kNone, &RootMove::proof) == 0) {
    record.invariance_info |= Record::kProven;
  }
}

Game GameRecorder::finish(Outcome outcome, InputFormat format) {
  Game game = std::exchange(records_, {});
  int score = outcome.score;
  float plies_left = game.back().best.m;
  for (auto record = game.rbegin(); record != game.rend(); ++record, score = -score) {
    record->result = {static_cast<float>(score), score == 0 ? 1.0F : 0.0F, plies_left++};
    record->invariance_info |= outcome.flags;
  }
  // Format 1 cannot hold the castling rights of every start position.
  if (format.number != 1 && format.number != game.front().input_format)
    convert_format(game, replay(game), format);
  return game;
}

std::optional<int> foreseen_score(Record::Value value, double threshold) {
  if (threshold <= 0) return std::nullopt;
  if (value.d > 1 - threshold) return 0;
  if ((1 + std::abs(value.q) - value.d) / 2 <= 1 - threshold) return std::nullopt;
  return value.q > 0 ? 1 : -1;
}

}  // namespace tabiya::leela
