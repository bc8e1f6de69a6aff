#pragma once

// Plays two nets or engines against each other.

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tabiya/leela/play/book.h"
#include "tabiya/leela/play/contestant.h"
#include "tabiya/leela/play/match_score.h"
#include "tabiya/leela/play/time_control.h"

namespace tabiya::leela {

struct PlayedGame {
  bool first_is_white = true;
  chess::Position start = chess::Position::start();
  std::vector<chess::Move> moves;
  int white_points = 1;  ///< 2 for a win, 1 for a draw, 0 for a loss.
  /// A cause of chess::Ending, "length", or the ending of a Forfeit.
  std::string_view ending;
  /// After a forfeit, a sentence that names the player and what it did.
  std::string forfeit;

  int first_points() const { return first_is_white ? white_points : 2 - white_points; }
  /// `names` are those of the first and the second contestant.
  std::string pgn(int64_t round, const std::array<std::string, 2>& names) const;
};

struct MatchOptions {
  int64_t games = 2;  ///< It must be even: each opening is played with both colours.
  std::optional<TimeControl> time_control;
  /// Without a book, openings are this many moves that are drawn from the nets' policies.
  int opening_plies = 8;
  std::vector<Opening> book;
  std::optional<Sprt> sprt;  ///< The match ends early once this test has an answer.
  uint64_t seed = 42;
  /// The threads that each play their own games. 0 shares thread_count() out among the players.
  int concurrency = 0;
  /// The seconds that an outside engine may take to start, and for a move if there is no clock.
  double move_timeout = 60;
  const std::atomic<bool>* stop = nullptr;  ///< Once it is true, the unfinished games are dropped.

  // The caller's thread calls these.
  std::function<void(const PlayedGame&)> on_game;  ///< It gets the scored games, in their order.
  /// Called several times a second, with the score so far and the number of games that have ended.
  std::function<void(const MatchScore&, int64_t ended)> on_progress;
};

/// Returns the score of `first`. Two nets with no clock play many games on each thread, and the
/// same seed gives the same games. Otherwise a thread plays one game at a time.
MatchScore play_match(const Contestant& first, const Contestant& second,
                      const MatchOptions& options);

}  // namespace tabiya::leela
