#pragma once

// How the sides of a match choose their moves.

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/play/contestant.h"

namespace tabiya::leela {

/// A game in which a player is to move.
struct Turn {
  const chess::History* game = nullptr;
  int seat = 0;      ///< Which of the player's simultaneous games it is.
  RandomKey key{0};  ///< The game's own.
  std::optional<std::array<GameClock, 2>> clocks;  ///< Indexed by colour.
  chess::Move move = {0, 0};                       ///< The player's answer.
};

/// A player loses its game for breaking the rules.
class Forfeit : public Error {
 public:
  /// `ending` is one of "time", "crash", "hang" and "illegal move". `deed` follows the player's
  /// name in a sentence.
  Forfeit(std::string_view how, const std::string& deed) : Error(deed), ending(how) {}

  std::string_view ending;
};

/// One thread's instance of a contestant. Only a player with a single seat may throw a Forfeit.
class Player {
 public:
  virtual ~Player() = default;

  virtual void begin_game(int seat, const chess::History& opening) = 0;
  /// Sets each turn's move to a legal one, unless the match is being stopped.
  virtual void choose_moves(std::span<Turn> turns) = 0;
};

/// A net searches `batched_games` games at once to its node limit, with one leaf from each in a
/// batch. With 0 it plays one game, as our UCI engine does. The arguments must outlive the player.
std::unique_ptr<Player> make_player(const Contestant& contestant, int batched_games,
                                    double move_timeout, const std::atomic<bool>& stop);

/// Plays one game through an outside engine, which is started anew after a crash or a hang. Without
/// a clock, a move may take `move_timeout` seconds. Throws an Error if the engine does not start,
/// or lacks one of the options.
std::unique_ptr<Player> outside_player(const Contestant& engine, double move_timeout,
                                       const std::atomic<bool>& stop);

}  // namespace tabiya::leela
