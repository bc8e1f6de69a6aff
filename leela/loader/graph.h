#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <vector>

#include "tabiya/leela/loader/batcher.h"
#include "tabiya/leela/loader/pool.h"

namespace tabiya::leela {

/// Owns a loader's stages, threads and metrics. Stages are known by their index in the spec, and
/// made when they are first needed.
class Graph {
 public:
  /// Where an unpacker's games come from.
  struct Origin {
    GameSource* games = nullptr;
    size_t route = 0;
  };

  Graph(LoaderSpec spec, LoaderOptions options);

  const LoaderSpec& spec() const { return spec_; }
  const LoaderOptions& options() const { return options_; }

  Batcher& batcher(size_t stage);
  /// The stage must be a pool or an extractor.
  GameSource& games(size_t stage);
  Origin origin(size_t unpacker);
  StageMemory& memory(size_t stage) { return memories_[stage]; }
  /// Seeds one stage's random numbers.
  void seed(size_t stage, uint64_t seed);

  /// Caches the result of the free function is_kept_apart(), which may have to list many files.
  bool is_kept_apart(const std::string& alias);

  void start();
  /// Hands new files to the stages, and samples the metrics when that is due.
  void poll();
  /// Whether a stage has met a change in its folder, and waits for poll().
  bool has_news() const;
  std::vector<AnchorReply> control(const AnchorRequest& request);
  /// Like control(), for the pools that exist, and without a look at the folders.
  std::vector<AnchorReply> ask_pools(const AnchorRequest& request);
  const MetricsHistory& metrics();

 private:
  using Clock = std::chrono::steady_clock;

  void open_tables(size_t stage);
  LedgerSide ledger_side(size_t stage);
  GameReader::Plan plan_for(size_t stage);
  std::unique_ptr<GameSource> make_games(size_t stage);
  PositionSource& positions(size_t stage);
  /// Updates the metrics of the stages between a provider and its pools, which do no work
  /// themselves.
  void count_sources(size_t provider, uint32_t first, uint32_t end);
  void sample_if_due();
  void sample_metrics();

  const LoaderSpec spec_;
  LoaderOptions options_;
  std::vector<StageMetrics> meters_;
  MetricsHistory history_;
  Clock::time_point sampled_at_ = Clock::now();
  bool has_started_ = false;
  std::map<std::string, bool> kept_apart_;  ///< Keyed by alias.

  Workers workers_;
  std::map<size_t, std::shared_ptr<const Rescorer>> rescorers_;
  std::map<size_t, Catalog> catalogs_;
  std::map<size_t, std::unique_ptr<GameSource>> games_;
  std::map<size_t, Pool*> pools_;
  std::vector<StageMemory> memories_;
  std::map<size_t, std::unique_ptr<PositionSource>> positions_;
  std::map<size_t, Batcher> batchers_;
};

}  // namespace tabiya::leela
