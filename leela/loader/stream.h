#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tabiya/leela/loader/graph.h"

namespace tabiya::schema {
class LoaderState;
}

namespace tabiya::leela {

/// One output of the graph. Each stage pulls from the one before on one thread, so the
/// state is always that of the last batch.
class Stream final : public BatchSource {
 public:
  Stream(Graph& graph, size_t batcher);

  Batch next() override;
  std::optional<Batch> try_next();
  std::optional<Error> shortage() const;
  GameTally each_position_once(bool is_kept_apart, const std::function<bool(const Batch&)>& visit);
  LoaderCounts counts() const;
  double new_positions();

  // These are defined in stream_state.cc.
  std::string state() const override;
  bool restore(const std::string& bytes) override;
  /// Each pool takes the count of new games from a pool of that state that has some of its games.
  void restore_counts(const std::string& bytes);
  /// Makes each pool recount its new games from that anchor.
  void count_from(const std::string& anchor);
  /// If the loader waits for games and the state had some, this waits for the first to appear.
  /// Otherwise a disk that is mounted late would lose the state, and all its games would count as
  /// new.
  void await_games_of(const std::string& bytes);

 private:
  void wait_for_games(bool is_first_wait);

  bool has_shape_of(const schema::LoaderState& state) const;
  void restore_positions(const schema::LoaderState& state, SourceNames& names);
  /// Gives restored positions their records, and drops those whose games are gone.
  void read_held_games();

  Graph& graph_;
  Batcher& batcher_;
  uint64_t seed_;
  // The stages that lead to this output. Each list is in order from upstream to downstream.
  std::vector<size_t> sources_;  ///< Pools and extractors.
  std::vector<size_t> unpackers_;
  std::vector<size_t> holders_;  ///< All stages that hold positions.
  std::vector<size_t> joins_;

  bool lacks_records_ = false;
  int64_t lost_games_ = 0;  ///< Games of the restored state whose sources are gone.
};

}  // namespace tabiya::leela
