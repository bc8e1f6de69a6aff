#pragma once

// Finds engines' evaluations and the clocks' readings in a game's comments.

#include <optional>
#include <string_view>
#include <vector>

#include "tabiya/chess/pgn.h"

namespace tabiya::chess::pgn {

/// Returns the seconds of a comment's [%clk 1:30:00].
std::optional<double> clock_in(std::string_view comment);

/// Reads Lichess's [%eval 0.25], ChessBase's [%eval 25,18] and [%evp ...], and the scores that
/// cutechess and its relatives write, such as +0.25/18. Use one for each game.
class Evaluations {
 public:
  /// Reads a comment that follows the last of the main line's `moves`, if there is one.
  void read(std::string_view comment, std::vector<PgnMove>& moves);
  /// Settles what only the whole game shows. Returns why evaluations were removed, if any were.
  std::string_view finish(std::vector<PgnMove>& moves) const;

 private:
  void read_eval(std::string_view text, std::vector<PgnMove>& moves);
  /// Returns false if their unit cannot be told, and then removes them.
  bool settle_whole_numbers(std::vector<PgnMove>& moves) const;
  void apply_profile(std::vector<PgnMove>& moves) const;
  void read_search_score(std::string_view comment, PgnMove& move);

  std::string_view profile_;  ///< The numbers of [%evp ...].
  bool has_unsigned_score_ = false;
  std::vector<size_t>
      whole_numbers_;            ///< The plies whose [%eval ...] has no fraction and no depth.
  bool has_pawns_ = false;       ///< Some [%eval ...] has a fraction.
  bool has_centipawns_ = false;  ///< Some [%eval ...] is a whole number with a depth.
};

}  // namespace tabiya::chess::pgn
