#pragma once

#include <mutex>
#include <span>

#include "tabiya/chess/history.h"
#include "tabiya/leela/search/node.h"
#include "tabiya/leela/search/reserved_memory.h"

namespace tabiya::leela {

/// Remembers the newest evaluations of one net at one policy temperature. Threads may share it.
class EvaluationCache {
 public:
  /// What an entry with 34 legal moves takes, with its place in the index.
  static constexpr int64_t kBytesPerEntry = 176;

  /// Like lc0's, the key covers the position and its repetitions, but not the moves before it or
  /// the 50-move count.
  static uint64_t key_of(const chess::History& game);

  /// The memory is touched only as it fills. With too little of it, nothing is remembered.
  explicit EvaluationCache(int64_t max_bytes);

  /// `move_count` is the position's number of legal moves, which guards against a wrong entry.
  bool find(uint64_t key, int move_count, NodeEvaluation& evaluation) const;
  void insert(uint64_t key, const NodeEvaluation& evaluation);
  void clear();

 private:
  struct Header {
    uint64_t key;
    Value value;
    int32_t move_count;
  };

  ReservedMemory memory_;
  // Entries are written one after another into a ring. A place counts the bytes written before it,
  // so it shows whether the ring has since come round.
  int64_t ring_bytes_ = 0;
  std::byte* ring_ = nullptr;
  mutable std::mutex mutex_;   ///< Guards the ring's contents, and what follows.
  std::span<int64_t> places_;  ///< Indexed by the key.
  int64_t end_ = 1;
  int64_t first_valid_ = 1;
};

}  // namespace tabiya::leela
