#include "tabiya/leela/search/cache.h"

#include <cstring>

namespace tabiya::leela {

uint64_t EvaluationCache::key_of(const chess::History& game) {
  return game.current().hash() + static_cast<uint64_t>(game.repetitions(game.plies()));
}

EvaluationCache::EvaluationCache(int64_t max_bytes) : memory_(max_bytes) {
  constexpr int64_t kMinEntries = 64;
  const int64_t entries = max_bytes / kBytesPerEntry;
  if (entries < kMinEntries) return;
  places_ = {reinterpret_cast<int64_t*>(memory_.data()), static_cast<size_t>(2 * entries)};
  // The index is written at random, so its page faults are taken now and not on the clock.
  std::ranges::fill(places_, 0);
  // An entry that starts near the ring's end runs on into a margin.
  constexpr int64_t kMargin = sizeof(Header) + sizeof(NodeEvaluation::edges);
  ring_bytes_ = max_bytes - 2 * entries * int64_t{sizeof(int64_t)} - kMargin;
  ring_ = memory_.data() + places_.size_bytes();
}

bool EvaluationCache::find(uint64_t key, int move_count, NodeEvaluation& evaluation) const {
  if (ring_ == nullptr) return false;
  const std::lock_guard lock(mutex_);
  const int64_t place = places_[key % places_.size()];
  if (place < std::max(first_valid_, end_ - ring_bytes_)) return false;
  const std::byte* entry = &ring_[place % ring_bytes_];
  Header header;
  std::memcpy(&header, entry, sizeof header);
  if (header.key != key || header.move_count != move_count) return false;
  evaluation.value = header.value;
  evaluation.move_count = move_count;
  std::memcpy(evaluation.edges.data(), entry + sizeof header, move_count * sizeof(Edge));
  return true;
}

void EvaluationCache::insert(uint64_t key, const NodeEvaluation& evaluation) {
  if (ring_ == nullptr) return;
  const Header header = {key, evaluation.value, evaluation.move_count};
  const size_t edge_bytes = evaluation.move_count * sizeof(Edge);
  const std::lock_guard lock(mutex_);
  places_[key % places_.size()] = end_;
  std::byte* entry = &ring_[end_ % ring_bytes_];
  std::memcpy(entry, &header, sizeof header);
  std::memcpy(entry + sizeof header, evaluation.edges.data(), edge_bytes);
  end_ += static_cast<int64_t>(sizeof header + edge_bytes);
}

void EvaluationCache::clear() {
  const std::lock_guard lock(mutex_);
  first_valid_ = end_;
}

}  // namespace tabiya::leela
