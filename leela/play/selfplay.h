#pragma once

// A net plays itself, and each game becomes training records.

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tabiya/chess/syzygy.h"
#include "tabiya/leela/infer/predictor.h"
#include "tabiya/leela/play/book.h"
#include "tabiya/leela/records/game.h"

namespace tabiya::leela {

inline constexpr int64_t kMaxSelfPlayNodes = 1'000'000;

enum class SelfPlaySearch : uint8_t {
  kGumbel,
  kPuct,    ///< With noise.
  kReview,  ///< The policy plays, and some positions are searched afterwards.
};

/// With the net and a key, these fix a game.
struct SelfPlaySettings {
  /// The visits for each move. Gumbel root search spends them after the root's own evaluation. With
  /// 1 there is no search, and moves are drawn from the policy.
  int64_t nodes = 32;
  SelfPlaySearch search = SelfPlaySearch::kGumbel;
  bool chess960 = false;
  std::string book;
  std::string encoding;  ///< The book's.
  /// The plies that are taken from each game of a PGN book, where 0 takes all. Without a book, they
  /// are drawn from the policy. They are not recorded.
  int64_t opening_plies = 0;
  std::string syzygy_paths;
  /// A game ends once a result has a chance above 1 less this. 0 plays all games out.
  double resign_threshold = 0;
  float min_value_range = 0;  ///< As in SearchOptions.
  Precision precision = Precision::kAuto;

  bool reviews() const { return search == SelfPlaySearch::kReview && nodes > 1; }
  bool operator==(const SelfPlaySettings&) const = default;
};

/// Sums over games. They are integers, so they do not depend on the order of the games.
struct SelfPlayTally {
  int64_t games = 0;
  int64_t plies = 0;
  int64_t positions = 0;  ///< Those that are not placeholders.
  int64_t draws = 0;
  /// Games that passed the threshold for resigning and were played out, and those of them that had
  /// another result than the one foreseen.
  int64_t played_out = 0;
  int64_t wrong_calls = 0;
  // These are in millionths.
  int64_t policy_kld = 0;
  int64_t net_q = 0;
  int64_t net_q_squares = 0;

  void add(const Game& game, double resign_threshold);

  // These need at least one game.
  double game_length() const;
  double positions_per_game() const;
  double draw_share() const;
  double mean_policy_kld() const;
  /// The standard deviation of the net's own values.
  double value_spread() const;
};

class SelfPlay {
 public:
  struct Callbacks {
    /// Gets each finished game with its number, on any thread, and on several at once.
    std::function<void(int64_t number, const Game&)> on_game;
    /// The caller's thread calls it several times a second. Once it returns false, the games in
    /// flight are dropped.
    std::function<bool()> goes_on;
  };

  /// Reads the book and opens the tablebases. Throws an Error if that fails.
  SelfPlay(SelfPlaySettings settings, const std::function<void(const std::string&)>& notice);

  const SelfPlaySettings& settings() const { return settings_; }
  /// Draws from the openings that games start from. There are none for the usual start position.
  std::vector<Opening> draw_openings(int64_t count, RandomKey key) const;

  /// Plays the games of these numbers on thread_count() threads, many at once on each. On a CPU a
  /// game depends only on the net, the settings, the key and its number.
  void play(const Predictor& net, RandomKey key, std::span<const int64_t> numbers,
            const Callbacks& callbacks) const;

 private:
  class Table;

  SelfPlaySettings settings_;
  std::vector<Opening> openings_;
  std::shared_ptr<const chess::Syzygy> tablebases_;
};

}  // namespace tabiya::leela
