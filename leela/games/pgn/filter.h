#pragma once

// Which games of a PGN file are wanted, by their tags.

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tabiya/leela/games/pgn/conversion.h"
#include "tabiya/leela/games/pgn/names.h"
#include "tabiya/leela/games/pgn/termination.h"

namespace tabiya::leela {

/// The first and last day that a date may mean, each as YYYYMMDD.
struct Days {
  int first = 0;
  int last = 0;
};
/// Parses a date such as 2025, 2025-05, 2025.05.31 or 2025.??.??.
std::optional<Days> parse_days(std::string_view text);
/// Returns those of the Date tag, or of UTCDate if that says more.
std::optional<Days> days_of_game(const chess::PgnTags& tags);

/// A game is also rejected if its tags cannot tell whether it is within a limit.
struct GameFilterSpec {
  std::vector<std::string> players;   ///< If empty, all players are accepted.
  std::optional<int64_t> min_rating;  ///< Both limits apply to each side trained on.
  std::optional<int64_t> max_rating;
  std::vector<std::string> time_controls;  ///< Category names, or standard time controls.
  std::optional<int> first_day;
  std::optional<int> last_day;
  std::vector<Termination> terminations;  ///< If empty, all are accepted.
};

/// The reason for a game that would be kept if its time control were in seconds and not in minutes,
/// or the other way round.
inline constexpr std::string_view kAmbiguousTimeControl = "ambiguous time control";

class GameFilter {
 public:
  explicit GameFilter(GameFilterSpec spec);

  /// Returns the sides to train on, or why there is none, as in "other rating" or "unknown rating".
  std::variant<Sides, std::string> choose(const chess::PgnGame& game);
  /// Takes over what a copy of this filter has seen of the players.
  void merge(const GameFilter& copy);

  /// Returns a line for each wanted player with no game so far, listing the most similar names
  /// seen.
  std::vector<std::string> absent_players() const;

 private:
  struct Wanted {
    std::string name;
    std::vector<std::string> spellings;
    std::optional<NearestNames> nearest;  ///< Kept only until the player is found.
  };

  bool is_wanted(std::string_view name);

  GameFilterSpec spec_;
  std::vector<Wanted> players_;
};

}  // namespace tabiya::leela
