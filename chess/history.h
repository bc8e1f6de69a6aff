#pragma once

#include <vector>

#include "tabiya/chess/position.h"

namespace tabiya::chess {

/// The positions of a game, from the first known one, which is ply 0, to the current one.
class History {
 public:
  explicit History(const Position& first = Position::start()) : entries_{{.position = first}} {}

  /// The number of moves played, which is the current position's ply.
  int plies() const { return static_cast<int>(entries_.size()) - 1; }
  const Position& position(int ply) const { return entries_.at(ply).position; }
  const Position& current() const { return entries_.back().position; }
  /// How often that position had occurred before: 2 is a threefold repetition.
  int repetitions(int ply) const { return entries_.at(ply).repetitions; }
  /// The plies since that position last occurred, or 0 if it is new.
  int repetition_distance(int ply) const { return entries_.at(ply).repetition_distance; }
  /// The move that was played in that position, which must not be the current one.
  Move move(int ply) const { return entries_.at(ply + 1).move; }
  /// Whether this game is `earlier`, with or without more moves.
  bool extends(const History& earlier) const;

  /// The move must be legal.
  void play(Move move);
  /// Takes back the last `count` moves, which must have been played.
  void undo(int count = 1) { entries_.erase(entries_.end() - count, entries_.end()); }
  void reserve(size_t positions) { entries_.reserve(positions); }

 private:
  struct Entry {
    Position position;
    Move move = {0, 0};  ///< The move that led to the position.
    int repetition_distance = 0;
    int repetitions = 0;
  };
  std::vector<Entry> entries_;
};

}  // namespace tabiya::chess
