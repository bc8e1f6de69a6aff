#include "tabiya/leela/run/cycle.h"

#include <algorithm>
#include <cmath>
#include <thread>

#include "tabiya/engine/base/error.h"

namespace tabiya::leela {
namespace {

constexpr std::chrono::milliseconds kLookInterval(100);

/// Raises the games wanted by as many as the missing positions should take.
void ask_for_positions(Run& run, int64_t games, double wanted, double found) {
  if (found >= wanted) return;
  const double enough = found > 0 ? std::ceil(static_cast<double>(games) * wanted / found) : 0;
  run.set_games_wanted(std::max(games + 1, static_cast<int64_t>(std::min(enough, 1e15))));
}

/// Returns false if the run was stopped.
bool await_games(Run& run, NewGames& new_games, double positions_wanted,
                 const CycleSignals& signals, CycleListener& listener) {
  while (!signals.stop) {
    run.poll();
    const int64_t games = new_games.count();
    if (signals.force.exchange(false)) {
      run.set_games_wanted(games);
    } else if (games >= run.games_wanted() && positions_wanted > 0) {
      ask_for_positions(run, games, positions_wanted, new_games.positions());
    }
    listener.waiting(games);
    if (games >= run.games_wanted()) return true;
    std::this_thread::sleep_for(kLookInterval);
  }
  return false;
}

/// Games beyond those wanted shorten the next wait, by half at most.
void move_anchor(Run& run, NewGames& new_games, int64_t games_per_epoch) {
  const int64_t used = new_games.reset();
  run.set_games_wanted(std::max(run.games_wanted() + games_per_epoch - used, games_per_epoch / 2));
}

}  // namespace

void require_a_counter(const Config& config) {
  const auto has_pool = [&](const auto& output) {
    return config.loader.stage_before<PoolSpec>(output.first) != nullptr;
  };
  if (config.training.max_uses_per_position > 0 && !config.loader.stages.empty() &&
      !has_pool(*config.loader.outputs.find(""))) {
    throw Error(config.source +
                    ": training.schedule.max_uses_per_position: no stage counts the new positions",
                "add a shuffling_chunk_pool before training, or remove it");
  }
  if (config.training.games_per_epoch == 0 || std::ranges::any_of(config.loader.outputs, has_pool))
    return;
  throw Error(config.source +
                  ": training.schedule.chunks_per_network: no stage counts new games, "
                  "so the daemon would wait for ever",
              "add a shuffling_chunk_pool, or set it to 0");
}

int64_t NewGames::count() {
  const std::vector<AnchorReply> pools = loader_.control({});
  return pools.empty() ? 0 : pools[0].games_since_anchor + ranks_.count_games(pools[0].stage);
}

int64_t NewGames::known() {
  const std::vector<AnchorReply> pools = loader_.control({});
  return pools.empty() ? 0 : pools[0].games_since_anchor + ranks_.known_games();
}

int64_t NewGames::reset() {
  const std::vector<AnchorReply> pools = loader_.control({.reset = true});
  return pools.empty() ? 0 : pools[0].games_since_anchor + ranks_.reset_games();
}

double NewGames::positions() { return loader_.new_positions() + ranks_.count_positions(); }

void run_cycle(Run& run, NewGames& new_games, const Config& config, const CycleSignals& signals,
               CycleListener& listener) {
  const TrainingSpec& training = config.training;
  const auto trained = static_cast<double>(training.steps_per_epoch * config.loader.batch_size());
  const double positions_wanted =
      training.max_uses_per_position > 0 ? trained / training.max_uses_per_position : 0;
  try {
    while (!signals.stop) {
      if (run.step_in_epoch() == 0) {
        if (!await_games(run, new_games, positions_wanted, signals, listener)) break;
        move_anchor(run, new_games, training.games_per_epoch);
      }
      listener.epoch_began();
      if (!run.train_epoch()) break;
      listener.epoch_ended();
    }
  } catch (const Interrupted&) {
    return run.close();  // The stop came while a tar was being indexed.
  }
  run.close();
}

}  // namespace tabiya::leela
