#pragma once

#include <atomic>
#include <cstdint>

#include "tabiya/leela/loader/loader.h"
#include "tabiya/leela/run/run.h"

namespace tabiya::leela {

/// Receives the progress of the daemon's cycle, on the cycle's thread.
class CycleListener {
 public:
  virtual ~CycleListener() = default;

  /// Called ten times a second between epochs, and at least once.
  virtual void waiting(int64_t games) = 0;
  virtual void epoch_began() = 0;
  virtual void epoch_ended() = 0;
};

/// Flags that other threads set.
struct CycleSignals {
  const std::atomic<bool>& stop;
  std::atomic<bool>& force;  ///< Ends one wait, and is then cleared.
};

/// Throws an Error if the config's epochs would wait for games that nothing counts.
void require_a_counter(const Config& config);

/// The games that have come since the last epoch began, as the first pool counts them on all ranks.
class NewGames {
 public:
  NewGames(Loader& loader, Ranks& ranks) : loader_(loader), ranks_(ranks) {}

  /// Call it only between steps.
  int64_t count();
  /// Returns the count, using the other ranks' counts as of their last batch.
  int64_t known();
  /// Returns the count and resets it to 0.
  int64_t reset();
  /// About how many positions training has gained.
  double positions();

 private:
  Loader& loader_;
  Ranks& ranks_;
};

/// Waits for new games and trains an epoch, again and again. At a stop it saves and returns. An
/// epoch that an earlier run left unfinished needs no wait.
void run_cycle(Run& run, NewGames& new_games, const Config& config, const CycleSignals& signals,
               CycleListener& listener);

}  // namespace tabiya::leela
