#include "tabiya/leela/records/record.h"

#include <bit>
#include <cstring>
#include <limits>

#include "tabiya/leela/records/find_moves.h"

namespace tabiya::leela {
namespace {

static_assert(std::endian::native == std::endian::little, "records are little-endian");

/// No position has more than 218 legal moves.
constexpr size_t kMaxLegalMoves = 256;

/// Visits what a record of this version stores, in order. `policy` stands for the dense array.
void visit_fields(auto& record, auto& policy, uint32_t version, auto&& visit) {
  const auto each = [&](auto&... fields) { (visit(fields), ...); };
  each(record.version);
  if (version >= 5) each(record.input_format);
  each(policy, record.planes, record.castling, record.side_to_move_or_enpassant,
       record.rule50_count, record.invariance_info, record.dummy);
  if (version >= 4) each(record.root.q, record.best.q, record.root.d, record.best.d);
  if (version >= 5) each(record.root.m, record.best.m, record.result.m);
  if (version >= 6) {
    each(record.result.q, record.result.d, record.played, record.orig, record.visits,
         record.played_idx, record.best_idx, record.policy_kld, record.q_st);
  }
  if (version >= 7) each(record.d_st, record.opp_played_idx, record.next_played_idx);
}

/// Bits rather than floats, so that NaN equals itself.
using DensePolicy = std::array<uint32_t, SparsePolicy::kSize>;

SparsePolicy sparse_policy(const char* dense) {
  FoundMoves moves;
  size_t count = 0;
  SparsePolicy policy;
  // What lc0 has written for illegal moves over the years: -1, NaN and 0.
  for (const uint32_t rest : {std::bit_cast<uint32_t>(-1.0F), 0xFFFFFFFFU, 0U}) {
    count = find_moves(dense, rest, moves);
    policy.rest = std::bit_cast<float>(rest);
    if (count <= kMaxLegalMoves) break;
  }
  policy.entries.resize(count);
  for (size_t i = 0; i < count; ++i) {
    float probability = 0;
    std::memcpy(&probability, dense + moves[i] * sizeof probability, sizeof probability);
    policy.entries[i] = {static_cast<uint16_t>(moves[i]), probability};
  }
  return policy;
}

void write_dense(const SparsePolicy& policy, char* dense) {
  DensePolicy rest;
  rest.fill(std::bit_cast<uint32_t>(policy.rest));
  std::memcpy(dense, rest.data(), sizeof rest);
  for (const SparsePolicy::Entry& entry : policy.entries) {
    if (entry.move >= SparsePolicy::kSize)
      throw std::out_of_range("serialize_record: no such move");
    const float probability = entry.probability;
    std::memcpy(dense + entry.move * sizeof probability, &probability, sizeof probability);
  }
}

void write_fields(const Record& record, char* to, bool with_policy) {
  visit_fields(record, record.policy, record.version, [&]<class T>(const T& field) {
    if constexpr (!std::is_same_v<T, SparsePolicy>) {
      std::memcpy(to, &field, sizeof field);
      to += sizeof field;
    } else if (with_policy) {
      write_dense(field, to);
      to += sizeof(DensePolicy);
    }
  });
}

void upgrade(Record& record) {
  // Before V6 this byte holds the result, and before V5 the one before it holds a move count.
  const auto result = static_cast<int8_t>(record.dummy);
  if (result < -1 || result > 1) {
    throw BadGame("has an impossible target", "the result is " + std::to_string(result));
  }
  if (record.input_format <= 2) record.old_ply_count = record.invariance_info;
  if (record.version < 5) record.invariance_info = 0;
  record.dummy = 0;
  record.result.q = result;
  record.result.d = result == 0 ? 1 : 0;
  constexpr float kUnknown = std::numeric_limits<float>::quiet_NaN();
  record.orig = {kUnknown, kUnknown, kUnknown};
  record.version = 6;
}

}  // namespace

float SparsePolicy::at(int move) const {
  if (entries.empty()) return rest;
  // This is a branchless binary search, which avoids mispredictions.
  const Entry* entry = entries.data();
  for (size_t left = entries.size(); left > 1; left -= left / 2) {
    entry += (entry[left / 2].move <= move ? 1 : 0) * (left / 2);
  }
  return entry->move == move ? entry->probability : rest;
}

size_t record_size(uint32_t version) {
  constexpr std::array<size_t, 9> kSizes = {0, 0, 0, 8276, 8292, 8308, 8356, 8396, 11036};
  return version < kSizes.size() ? kSizes[version] : 0;
}

uint32_t record_version(std::string_view bytes) {
  uint32_t version = 0;
  if (bytes.size() >= sizeof version) std::memcpy(&version, bytes.data(), sizeof version);
  return version;
}

Record parse_record(std::string_view bytes) {
  const uint32_t version = record_version(bytes);
  if (bytes.empty() || bytes.size() != record_size(version)) {
    throw std::invalid_argument("parse_record: not one record of a known version");
  }
  Record record;
  visit_fields(record, record.policy, version, [next = bytes.data()]<class T>(T& field) mutable {
    if constexpr (std::is_same_v<T, SparsePolicy>) {
      field = sparse_policy(next);
      next += sizeof(DensePolicy);
    } else {
      std::memcpy(&field, next, sizeof field);
      next += sizeof field;
    }
  });
  if (version < 6) upgrade(record);
  if (version == 8) record.version = 7;
  return record;
}

std::string serialize_record(const Record& record) {
  if (record.version != 6 && record.version != 7) {
    throw std::invalid_argument("serialize_record: the version must be 6 or 7");
  }
  std::string bytes(record_size(record.version), '\0');
  write_fields(record, bytes.data(), /*with_policy=*/true);
  return bytes;
}

void serialize_without_policy(const Record& record, char* to) {
  write_fields(record, to, /*with_policy=*/false);
}

}  // namespace tabiya::leela
