#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "tabiya/leela/loader/state.h"
#include "tabiya/leela/loader/window.h"

namespace tabiya::leela {

/// One use of a game.
struct Draw {
  GameId id;
  uint64_t use = 0;  ///< How often it was drawn before.
  std::shared_ptr<const Game> game;
  bool stays_in_memory = false;

  /// It keeps the rest of the game alive only if that stays anyway.
  Position position(uint32_t ply) const;
};

/// Draws the window's good games in passes, each a new shuffle. Reading runs ahead, but only a
/// draw changes the state.
class Pool {
 public:
  Pool(const Catalog& catalog, Window& window, const Chain& chain, RandomKey key,
       const LoaderOptions& options);

  /// If it throws, a later call goes on as if it had not.
  Draw next();

  PoolState state() const;
  /// Call it before next(). Games that the state lacks are unused, and join its pass.
  void restore(const PoolState& state);

 private:
  void shuffle();
  void read_ahead();
  void keep_if_few(uint32_t index, const std::shared_ptr<const Game>& game);

  Window& window_;
  RandomKey key_;
  const LoaderOptions& options_;

  uint64_t pass_ = 0;
  std::vector<uint64_t> uses_;   ///< By index in the window.
  std::vector<uint32_t> order_;  ///< Of this pass.
  size_t drawn_ = 0;

  // What follows changes only the cost.
  GameReader reader_;
  size_t look_ahead_;
  size_t requested_ = 0;  ///< Of order_.
  int64_t most_kept_positions_;
  int64_t kept_positions_ = 0;
  std::unordered_map<uint32_t, std::shared_ptr<const Game>> kept_;
};

}  // namespace tabiya::leela
