#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "tabiya/leela/search/leaves.h"

namespace tabiya::leela {

/// Runs the searches of many games on the caller's thread, with one leaf from each in a batch.
/// There are no collisions and no cache, so each search grows the tree that it would grow alone.
/// For more threads, give each its own BatchedSearch and its own games.
class BatchedSearch {
 public:
  struct Options {
    bool stops_when_decided = true;  ///< See Search::is_decided(). Self-play does not stop.
    const std::atomic<bool>* stop = nullptr;
  };

  /// The number of games that keeps the device busy.
  static int games_at_once(Device device) { return device == Device{} ? 64 : 512; }

  /// The predictor must outlive this object.
  BatchedSearch(const Predictor& predictor, int max_batch_size);

  /// Runs searches that have been started, each to its node limit. Returns false after a stop, when
  /// some may have no answer yet.
  bool run(std::span<Search* const> searches, const Options& options);

 private:
  struct Slot {
    Search* search = nullptr;
    LeafWalker walker;
    Descent descent;
  };

  /// Descends until a leaf joins the batch. Returns false if the search has ended instead.
  bool add_leaf(Slot& slot, const Options& options);
  void evaluate();

  LeafBatch batch_;
  std::vector<Slot> slots_;
  std::vector<Slot*> waiting_;  ///< In the order of the batch.
};

}  // namespace tabiya::leela
