#include "tabiya/leela/loader/batcher.h"

#include <algorithm>
#include <limits>

#include "tabiya/leela/records/mirror.h"
#include "tabiya/leela/records/replay.h"

namespace tabiya::leela {
namespace {

static_assert(SparsePolicy::kSize == kMoves);

/// Few distinct widths let the allocator reuse its blocks.
constexpr int64_t kWidthStep = 32;

void write_planes(const Record& record, int64_t* masks, float* values) {
  for (const uint64_t plane : record.planes) {
    *masks++ = static_cast<int64_t>(flip_files(plane));
    *values++ = 1;
  }
  const auto add = [&](uint64_t mask, float value = 1) {
    *masks++ = static_cast<int64_t>(mask);
    *values++ = value;
  };
  const auto fill = [&](float value) { add(~uint64_t{0}, value); };
  const auto on_last_rank = [](uint64_t files) { return files << 56; };
  const InputFormat format = {record.input_format};
  if (format.names_castling_rooks()) {
    for (const int side : {0, 1})
      add(record.castling[side] | on_last_rank(record.castling[2 + side]));
    fill(0);
    fill(0);
  } else {
    for (const uint8_t right : record.castling) fill(right);
  }
  if (format.is_canonical()) {
    add(on_last_rank(record.side_to_move_or_enpassant));
  } else {
    fill(record.side_to_move_or_enpassant);
  }
  fill(static_cast<float>(record.rule50_count) / (format.scales_rule50() ? 100.0F : 99.0F));
  fill(format.has_color_plane() && mover_of(record) == chess::Color::kBlack ? 1 : 0);
  fill(1);
}

/// V3 games do not tell illegal moves from unvisited ones, so all moves count as legal.
bool all_moves_are_legal(const SparsePolicy& policy) { return policy.rest >= 0; }

void write_policy(const SparsePolicy& policy, std::span<int32_t> moves,
                  std::span<float> probabilities) {
  std::ranges::fill(moves, -1);
  std::ranges::fill(probabilities, 0.0F);
  if (all_moves_are_legal(policy)) {
    for (int32_t move = 0; move < kMoves; ++move) {
      moves[move] = move;
      probabilities[move] = policy.rest;
    }
  }
  size_t listed = 0;
  for (const SparsePolicy::Entry& entry : policy.entries) {
    const size_t slot = all_moves_are_legal(policy) ? entry.move : listed++;
    moves[slot] = entry.move;
    probabilities[slot] = entry.probability;
  }
}

void write_values(const Record& record, float* values) {
  constexpr float kUnknown = std::numeric_limits<float>::quiet_NaN();
  std::array rows = {record.result, record.best, record.played,
                     record.orig,   record.root, Record::Value{record.q_st, record.d_st, kUnknown}};
  if (!record.has_result_target()) {
    // Only an evaluation says anything about the position, and nothing tells the plies left.
    for (Record::Value& row : rows) {
      const bool is_evaluation =
          record.dummy == Record::kForfeitWithEval && &row != &rows.front() && &row != &rows.back();
      row = {is_evaluation ? row.q : kUnknown, is_evaluation ? row.d : kUnknown, kUnknown};
    }
  }
  for (const Record::Value& value : rows) {
    *values++ = value.q;
    *values++ = value.d;
    *values++ = value.m;
  }
}

Tensor replies_of(std::span<const Position> positions) {
  std::vector<int32_t> replies;
  replies.reserve(positions.size());
  for (const Position& position : positions) {
    const Record& record = *position.record;
    // A game from before V6 does not say which moves were played.
    const bool has_one = record.version >= 7 && record.visits > 0 && record.opp_played_idx < kMoves;
    replies.push_back(has_one ? record.opp_played_idx : -1);
  }
  return Tensor::from(replies, {std::ssize(replies), 1});
}

std::shared_ptr<const Batch> twin_of(std::span<const Position> positions) {
  std::vector<Position> twins;
  for (const Position& position : positions) {
    if (!position.record->twin) return nullptr;
    twins.push_back({.record = position.record->twin});
  }
  return twins.empty() ? nullptr : std::make_shared<const Batch>(make_batch(twins));
}

}  // namespace

Batch make_batch(std::span<const Position> positions) {
  const int64_t size = std::ssize(positions);
  int64_t width = 1;
  for (const Position& position : positions) {
    const SparsePolicy& policy = position.record->policy;
    width = std::max(width, all_moves_are_legal(policy) ? kMoves : std::ssize(policy.entries));
  }
  width = (width + kWidthStep - 1) / kWidthStep * kWidthStep;

  CompactPositions compact = {.plane_masks = Tensor::empty({size, kPlanes}, DType::kI64),
                              .plane_values = Tensor::empty({size, kPlanes}),
                              .moves = Tensor::empty({size, width}, DType::kI32),
                              .move_probabilities = Tensor::empty({size, width})};
  Tensor targets = Tensor::empty({size, kValueRows, 3});
  const auto masks = compact.plane_masks.mutable_values<int64_t>();
  const auto plane_values = compact.plane_values.mutable_values<float>();
  const auto moves = compact.moves.mutable_values<int32_t>();
  const auto probabilities = compact.move_probabilities.mutable_values<float>();
  const auto values = targets.mutable_values<float>();
  for (int64_t i = 0; i < size; ++i) {
    const Record& record = *positions[i].record;
    write_planes(record, &masks[i * kPlanes], &plane_values[i * kPlanes]);
    write_policy(record.policy, moves.subspan(i * width, width),
                 probabilities.subspan(i * width, width));
    write_values(record, &values[i * kValueRows * 3]);
  }
  return {.positions = std::move(compact),
          .values = std::move(targets),
          .replies = replies_of(positions),
          .twin = twin_of(positions)};
}

std::optional<Batch> Batcher::next() {
  std::vector<Position>& gathered = memory_.positions;
  while (std::ssize(gathered) < size()) {
    std::optional<Position> position = input_.next();
    if (!position) return std::nullopt;
    gathered.push_back(*std::move(position));
  }
  const Timer timer(meter_.loads.at("load").load_seconds);
  meter_.queues.front().pass();
  // More positions may be gathered, if they were restored from a state with a larger batch size.
  const std::span positions = std::span(gathered).first(size());
  for (Position& position : positions) {
    if (!spec_.mirrors || RandomStream(memory_.key, memory_.draws++).below(2) == 0) continue;
    if (std::optional<Record> mirror = mirrored(*position.record))
      position.record = std::make_shared<const Record>(*std::move(mirror));
  }
  Batch batch = make_batch(positions);
  gathered.erase(gathered.begin(), gathered.begin() + size());
  return batch;
}

}  // namespace tabiya::leela
