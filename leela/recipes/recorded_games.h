#pragma once

// Stored games as boards and moves, and what a net thinks of the moves in them.

#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "tabiya/leela/games/walk.h"
#include "tabiya/leela/infer/evaluation.h"

namespace tabiya::leela {

struct RecordedGame {
  chess::History history;
  std::vector<int> plies;  ///< The plies that are trained on, which are the player's.
};
using RecordedGames = std::vector<RecordedGame>;

/// Returns the last `max_games` good games of the files, which are in the order of their age.
RecordedGames read_recorded_games(std::vector<InputFile> files, int64_t max_games);

/// A net's evaluation of a position in which the player was to move.
struct Decision {
  const RecordedGame* game = nullptr;
  int ply = 0;  ///< It counts from the game's first position.
  Evaluation evaluation;

  const chess::Position& position() const { return game->history.position(ply); }
  chess::Move played() const { return game->history.move(ply); }
  /// Returns the game up to this position.
  chess::History history() const;
  bool matches() const;
  /// Returns the played move's cross-entropy.
  double loss() const;
};

/// Evaluates all the player's positions, in order. Throws Interrupted once `stop` is set.
std::vector<Decision> decisions_of(const Predictor& net, std::span<const RecordedGame> games,
                                   const std::atomic<bool>* stop = nullptr);
double mean_loss(std::span<const Decision> decisions);

/// Returns the probability of a legal move.
double probability_of(chess::Move move, const Evaluation& evaluation);
/// The position must have a legal move.
chess::Move likeliest_move(const Evaluation& evaluation);

}  // namespace tabiya::leela
