#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "tabiya/leela/infer/predictor.h"
#include "tabiya/leela/search/cache.h"
#include "tabiya/leela/search/control.h"
#include "tabiya/leela/search/search.h"
#include "tabiya/leela/util/workers.h"

namespace tabiya::leela {

/// What ends a search before its node limit. None of these applies while it ponders.
struct StopRules {
  std::optional<double> seconds;
  std::optional<int> depth;  ///< The mean depth of the visits.
  std::optional<int> mate;   ///< A proven mate in at most this many moves.
  bool when_decided = true;  ///< See Search::is_decided().
  /// A timed search ends once the visits that still fit, divided by this, cannot change the best
  /// move. With 0 it uses all its time.
  double smart_pruning_factor = 1.33;
};

/// Runs one search on several threads, which share its tree and a cache. Each gathers a batch of
/// leaves under the tree's lock, and evaluates it outside. On one thread, a search without a time
/// limit always gives the same result.
class ParallelSearch {
 public:
  struct Options {
    int threads = 1;
    int batch_size = 1;  ///< For each thread.
    int64_t cache_bytes = 0;
  };
  struct Reporting {
    int lines = 1;  ///< As for Search::result().
    /// Called on the caller's thread when the best move or the depth changes, and once a second.
    std::function<void(const SearchResult&)> on_progress;
  };

  /// The predictor must outlive this object.
  ParallelSearch(const Predictor& predictor, const Options& options);
  ~ParallelSearch();

  /// Runs a search that has been started, until it has an answer and a reason to stop. The caller
  /// is one of the threads. After an exception the search has been cleared.
  SearchResult run(Search& search, const StopRules& rules, const SearchControl& control,
                   const Reporting& reporting);
  void clear_cache() { cache_.clear(); }

 private:
  struct Workspace;
  class Run;

  EvaluationCache cache_;
  std::vector<std::unique_ptr<Workspace>> workspaces_;
  Workers helpers_;
};

}  // namespace tabiya::leela
