#pragma once

// Which games of a PGN file are wanted, by their tags.

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tabiya/leela/games/pgn/conversion.h"
#include "tabiya/leela/games/pgn/names.h"

namespace tabiya::leela {

/// The first and last day that a date may mean, each as YYYYMMDD.
struct Days {
  int first = 0;
  int last = 0;
};
/// Parses a date such as 2025, 2025-05, 2025.05.31 or 2025.??.??.
std::optional<Days> parse_days(std::string_view text);

/// Lichess's names for the time control categories, from "ultrabullet" to "correspondence".
const std::vector<std::string>& pace_names();
/// Returns the category of a TimeControl tag, or an empty string if the tag gives none.
std::string_view pace_of(std::string_view time_control);

/// A game is rejected if it lacks a tag that one of these limits needs.
struct GameFilterSpec {
  std::vector<std::string> players;   ///< If empty, all players are accepted.
  std::optional<int64_t> min_rating;  ///< Both limits apply to each side trained on.
  std::optional<int64_t> max_rating;
  std::vector<std::string> time_controls;  ///< Category names, or literal TimeControl tags.
  std::optional<int> first_day;
  std::optional<int> last_day;
};

class GameFilter {
 public:
  explicit GameFilter(GameFilterSpec spec);

  /// The sides to train on, or why there is none.
  std::variant<Sides, std::string> choose(const chess::PgnTags& tags);

  /// Returns a line for each wanted player with no game so far, listing the most similar names
  /// seen.
  std::vector<std::string> absent_players() const;

 private:
  struct Wanted {
    std::string name;
    std::string folded;
    std::optional<NearestNames> nearest;  ///< Kept only until the player is found.
  };

  bool is_wanted(std::string_view name);

  GameFilterSpec spec_;
  std::vector<Wanted> players_;
};

}  // namespace tabiya::leela
