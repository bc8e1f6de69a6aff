#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "tabiya/leela/records/game_hash.h"

namespace tabiya::leela {

/// A set that takes little more than 8 bytes for each hash.
class GameHashSet {
 public:
  GameHashSet() = default;
  explicit GameHashSet(std::vector<GameHash> sorted) : sorted_(std::move(sorted)) {}

  size_t size() const { return sorted_.size() + recent_.size(); }
  bool contains(GameHash game) const;
  /// Returns false if the game was in the set already.
  bool insert(GameHash game);
  /// Returns all hashes in ascending order.
  const std::vector<GameHash>& sorted();

 private:
  std::vector<GameHash> sorted_;
  std::unordered_set<GameHash> recent_;  ///< Hashes that are not yet merged into sorted_.
};

/// Records, by content, the games that a run has trained on and those that it has reserved for
/// validation. A game belongs to whichever side drew it first, so no renamed, repacked or
/// duplicated file can put it on both.
class GameLedger {
 public:
  struct Options {
    /// Identifies the config's validation outputs. Reservations lapse when it changes.
    uint64_t hold_out_rule = 0;
    /// False if the run trains on positions whose games are unknown, as those of a batch file are.
    bool sees_all_games = true;
    /// Beyond this number of games, the ledger keeps what it has and vouches for no new game.
    size_t max_games = size_t{1} << 24;
  };
  enum class Status : uint8_t { kTrained, kNeverTrained, kUnknown };

  explicit GameLedger(const Options& options)
      : options_(options), is_complete_(options.sees_all_games) {}

  Status status(GameHash game) const;
  bool is_reserved(GameHash game) const { return reserved_.contains(game); }
  size_t trained_games() const { return trained_.size(); }

  /// The game must not be reserved.
  void add_trained(GameHash game);
  /// Keeps the game out of training from now on, if it is known never to have been trained on.
  void reserve(GameHash game);

  /// The ranks of a job exchange their additions. After track_additions(), each of the other two
  /// returns what has been added or restored since it was last called.
  void track_additions() { tracks_additions_ = true; }
  std::vector<GameHash> take_new_trained();
  std::vector<GameHash> take_new_reserved();

  std::string serialize();
  /// Replaces the contents. Throws an Error that names `place` if the bytes are not a ledger of a
  /// known version.
  void restore(std::string_view bytes, const std::string& place);

 private:
  bool is_full() const { return trained_.size() + reserved_.size() >= options_.max_games; }

  Options options_;
  bool is_complete_;  ///< Every game that was trained on is in trained_.
  GameHashSet trained_;
  GameHashSet reserved_;
  bool tracks_additions_ = false;
  std::vector<GameHash> new_trained_;
  std::vector<GameHash> new_reserved_;
};

}  // namespace tabiya::leela
