#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "tabiya/leela/play/match.h"
#include "tabiya/leela/play/player.h"

namespace tabiya::leela {

/// One thread's two players, and the games that they are playing.
class MatchTable {
 public:
  struct Finished {
    int64_t number = 0;
    PlayedGame game;
  };

  /// With `batched_games` of 0 there is one game at a time. The arguments must outlive the table.
  MatchTable(std::array<const Contestant*, 2> contestants, int batched_games,
             const MatchOptions& options, const std::atomic<bool>& stop);

  bool has_free_seat() const;
  bool is_empty() const;
  /// Games are numbered from 0, and the first contestant has White in the even ones.
  void begin_game(int64_t number, const chess::History& opening);
  /// Lets each player move where it is its turn, and returns the games that have ended.
  std::vector<Finished> play_round();

 private:
  struct Game {
    int64_t number = 0;
    chess::History history;
    PlayedGame record;
    std::optional<std::array<GameClock, 2>> clocks;

    bool is_over() const { return !record.ending.empty(); }
    size_t side_to_move() const;
    void check_ending();
  };

  void move(size_t side);
  void forfeit(Game& game, size_t side, const Forfeit& reason) const;

  std::array<const Contestant*, 2> contestants_;
  const MatchOptions& options_;
  const std::atomic<bool>& stop_;
  std::array<std::unique_ptr<Player>, 2> players_;
  std::vector<std::optional<Game>> seats_;
};

}  // namespace tabiya::leela
