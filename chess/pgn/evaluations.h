#pragma once

// Finds engines' evaluations in a game's comments.

#include <string_view>
#include <vector>

#include "tabiya/chess/pgn.h"

namespace tabiya::chess::pgn {

/// Reads Lichess's [%eval 0.25], ChessBase's [%eval 25,18] and [%evp ...], and the scores that
/// cutechess and its relatives write, such as +0.25/18. Use one for each game.
class Evaluations {
 public:
  /// Reads a comment that follows the last of the main line's `moves`, if there is one.
  void read(std::string_view comment, std::vector<PgnMove>& moves);
  void finish(std::vector<PgnMove>& moves) const;

 private:
  void read_search_score(std::string_view comment, PgnMove& move);

  std::string_view profile_;  ///< The numbers of [%evp ...].
  bool has_unsigned_score_ = false;
};

}  // namespace tabiya::chess::pgn
