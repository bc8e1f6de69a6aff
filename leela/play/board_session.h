#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <nlohmann/json.hpp>
#include <string>

#include "tabiya/leela/play/engine.h"

namespace tabiya::leela {

/// The rules and the opponent behind the board of `tabiya play`. Each request holds its whole game,
/// so any number of pages can share a session, and threads may call it at once.
class BoardSession {
 public:
  static constexpr int64_t kMaxNodes = 100'000;
  static constexpr double kMaxSearchSeconds = 5;
  static constexpr int kMaxPlies = 2000;

  /// `name` is the net's name in the PGN. A search ends early once `*stop` is true.
  BoardSession(const Net& net, std::string name, const EngineOptions& options,
               const std::atomic<bool>* stop = nullptr);

  /// All of a request's fields are optional:
  ///   fen, moves  The first position, and the moves from there in UCI notation.
  ///   ply         The position to show. By default it is the last one.
  ///   move        A move to play in that position, as a person types it. It replaces later moves.
  ///   reply       The net moves there, after a search of this many nodes, or for 0 in human mode.
  ///   net_plays   "White" or "Black", for the PGN's tags.
  /// The answer has `fen`, `moves`, `ply`, `pgn`, the game's `ending` if it is over, and the shown
  /// `position` with its `legal` moves and the net's `evaluation`. A bad position or move is a
  /// chess::Error, and a request of another form is a nlohmann::json::exception.
  nlohmann::json answer(const nlohmann::json& request);

 private:
  chess::Move reply(const chess::History& game, int64_t nodes);
  std::string pgn_of(const chess::History& game, const std::string& result,
                     const std::string& net_plays) const;

  std::string name_;
  EngineOptions options_;
  const std::atomic<bool>* stop_;
  std::shared_ptr<const Predictor> predictor_;
  std::mutex engine_mutex_;
  Engine engine_;
  RandomKey key_;
  uint64_t replies_ = 0;
};

}  // namespace tabiya::leela
