#pragma once

#include <memory>
#include <optional>

#include "tabiya/leela/netfile/net_file.h"
#include "tabiya/leela/play/engine_options.h"
#include "tabiya/leela/search/parallel_search.h"
#include "tabiya/leela/search/time_manager.h"

namespace tabiya::leela {

/// The limits of one search, of which the first that is reached ends it. With none, it goes on
/// until it is stopped or its memory is full.
struct SearchLimits {
  std::optional<int64_t> nodes;
  std::optional<double> seconds;
  std::optional<GameClock> clock;  ///< That of the side to move.
  std::optional<int> depth;
  std::optional<int> mate;         ///< A mate in at most this many moves.
  std::vector<chess::Move> moves;  ///< If there are any, only these legal moves are searched.

  bool is_unlimited() const { return !nodes && !seconds && !clock && !depth && !mate; }
};

/// Reads a net. Throws an Error unless it has a policy head, and a value head if that is needed.
LoadedNet load_player(const std::filesystem::path& path, bool needs_value);
/// Prepares the net for the options' device and precision.
std::shared_ptr<const Predictor> predictor_for(const Net& net, const EngineOptions& options);

/// Plays one game after another with a net: a search on all its threads, with the tree, the cache
/// and the time that are kept between moves. One thread at a time may call it.
class Engine {
 public:
  using OnProgress = std::function<void(const SearchResult&)>;

  /// Engines may share a predictor. Of the options, those that name files are not read.
  Engine(std::shared_ptr<const Predictor> predictor, const EngineOptions& options);

  /// Keeps the tree and the cache, unless the search or its resources change.
  void set_options(const EngineOptions& options);
  void new_game();
  /// Seeds the moves that a temperature draws, until the next game.
  void set_key(RandomKey key) { game_key_ = key; }

  /// Throws an Error if the net fails, or if Gumbel root search has no node limit.
  SearchResult search(const chess::History& game, const SearchLimits& limits,
                      const SearchControl& control, const OnProgress& on_progress = {});
  SearchResult search(const chess::History& game, const SearchLimits& limits) {
    return search(game, limits, SearchControl());
  }

 private:
  void allocate();

  std::shared_ptr<const Predictor> predictor_;
  EngineOptions options_;
  std::optional<Search> search_;
  std::optional<ParallelSearch> threads_;
  TimeManager time_;
  RandomKey seed_key_;
  RandomKey game_key_;
  uint64_t games_ = 0;
};

}  // namespace tabiya::leela
