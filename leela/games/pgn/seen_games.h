#pragma once

// Finds the duplicates among PGN games.

#include <cstdint>
#include <optional>
#include <vector>

#include "tabiya/leela/games/pgn/conversion.h"

namespace tabiya::leela {

/// Two games are the same if their keys are equal, unless they differ in a detail that both have.
struct GameIdentity {
  uint64_t key = 0;
  std::vector<std::optional<uint64_t>> details;  ///< Their number depends only on the key.
};

/// The key covers the first position, the moves and the result, and the detail is the day. Short
/// games are played again and again, so their key also covers the date, and their details are the
/// time of day and the web address. Only a short game with no date is told apart by its surnames.
GameIdentity identity_of(const chess::PgnTags& tags, const PlayedRecords& records);

/// It takes 16 MB for the first 500,000 games or more, and then doubles. That is a fifth of what a
/// std::unordered_set takes.
class SeenGames {
 public:
  explicit SeenGames(size_t slots = 1 << 21) : slots_(slots) {}

  /// Returns false if the same game was added before.
  bool add(const GameIdentity& game);

 private:
  void insert(uint64_t hash);
  uint64_t& slot_for(uint64_t hash);

  std::vector<uint64_t> slots_;
  size_t count_ = 0;
};

}  // namespace tabiya::leela
