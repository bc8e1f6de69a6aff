#pragma once

// Plays, trains and measures in rounds. A round's games depend only on the seed, the round and its
// net, and its training is one epoch of an ordinary Run, resumed from the last checkpoint. So a run
// that was stopped anywhere goes on to the same bytes.

#include <functional>
#include <optional>

#include "tabiya/leela/loader/loader.h"
#include "tabiya/leela/recipes/selfplay_folder.h"

namespace tabiya::leela {

/// Its other events are those of each round's Run.
class SelfPlayListener : public RunListener {
 public:
  /// Called several times a second, with the games of the round so far and those that it plans.
  virtual void playing(int64_t /*round*/, int64_t /*games*/, int64_t /*planned*/) {}
  /// The run lasts until measuring() is called.
  virtual void training(const Run& /*run*/) {}
  virtual void sampled(const MetricsHistory& /*loader_metrics*/) {}
  virtual void measuring() {}
  virtual void round_ended(const SelfPlayState& /*state*/) {}
};

struct SelfPlayGoal {
  std::optional<int64_t> rounds;  ///< The number of rounds in the run's whole life.
  std::optional<double> seconds;  ///< The time of this call. With neither, it goes on until a stop.
};

struct SelfPlayResult {
  bool stopped = false;  ///< The stop flag has ended it.
  /// The last net's lead. Unless the run was stopped, it comes from a longer match than a round's.
  Elo elo;
  /// Its lead when both nets search. A short call has none.
  std::optional<Elo> search_elo;
  int64_t search_nodes = 0;
  bool has_all_rounds = false;  ///< The goal's rounds are done.
};

/// `options` is for each round's Run, and its stop flag ends the loop.
SelfPlayResult run_selfplay(SelfPlayFolder& folder, const SelfPlayGoal& goal,
                            const RunOptions& options, const RankJob& job,
                            SelfPlayListener& listener);

}  // namespace tabiya::leela
