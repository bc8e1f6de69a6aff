#pragma once

// Two nets against each other, with no search.

#include <atomic>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "tabiya/chess/types.h"
#include "tabiya/leela/netfile/net_file.h"
#include "tabiya/leela/play/match_score.h"

namespace tabiya::leela {

struct PlayedGame {
  bool first_is_white = true;
  std::vector<chess::Move> moves;
  int white_points = 1;  ///< Of 2.
  std::string_view ending;
};

struct MatchOptions {
  int64_t games = 2;  ///< Even: each opening is played with both colours.
  /// Each side plays the move after which it likes its position best, and not its policy's first.
  bool by_value = false;
  int opening_plies = 8;  ///< Drawn from the mean of both policies. More, to part equal openings.
  uint64_t seed = 42;
  Device device;
  const std::atomic<bool>* stop = nullptr;  ///< Once it is true, the unfinished games are dropped.
  std::function<void(const PlayedGame&)> on_game;  ///< In order.
  std::function<void(int64_t)> on_round;  ///< After each move, with the games that have ended.
};

/// Throws an Error unless the net has the heads to play that way.
LoadedNet load_player(const std::filesystem::path& path, bool by_value);

/// The score is that of `first`.
MatchScore play_match(const Net& first, const Net& second, const MatchOptions& options);

}  // namespace tabiya::leela
