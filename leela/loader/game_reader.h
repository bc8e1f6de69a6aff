#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "tabiya/leela/loader/catalog.h"
#include "tabiya/leela/records/rescore.h"

namespace tabiya::leela {

/// A game, or why there is none.
struct GameRead {
  std::shared_ptr<const Game> game;
  std::optional<BadGame> fault;
  bool may_recover = false;  ///< The file could not be read, so its contents may be good.
};

/// Reads, checks and rescores games on threads, and hands them back in the order of the requests.
/// The threads start with the first requests. Use it from one thread.
class GameReader {
 public:
  GameReader(const Catalog& catalog, std::vector<RescoreOptions> rescorers,
             const LoaderOptions& options);
  ~GameReader();

  void request(GameId game);
  /// Requests that have not been taken.
  size_t pending() const { return jobs_.size(); }
  bool is_next(GameId game) const { return !jobs_.empty() && jobs_.front()->game == game; }
  /// Waits for the oldest request, and for the folder if that has vanished since a game was read.
  /// If that is Interrupted, the request stays.
  GameRead take();

  /// Requests and takes all of `games`, until `visit` returns false. None may be pending.
  void read_each(const std::vector<GameId>& games,
                 FunctionRef<bool(GameId, const GameRead&)> visit);

 private:
  struct Job {
    GameId game;
    GameLocation location;
    GameRead result;
    std::exception_ptr failure;  ///< Not the game's fault, as when memory runs out.
    bool done = false;
  };

  void retry(Job& job);
  void work();

  const Catalog& catalog_;
  const std::vector<RescoreOptions> rescorers_;
  const LoaderOptions& options_;
  std::deque<std::unique_ptr<Job>> jobs_;
  std::vector<std::thread> threads_;
  bool has_read_a_game_ = false;

  std::mutex mutex_;  ///< Guards what follows, and each job's `done`.
  std::deque<Job*> unstarted_;
  bool closing_ = false;
  std::condition_variable requested_;
  std::condition_variable finished_;
};

}  // namespace tabiya::leela
