#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tabiya/chess/position.h"

namespace tabiya::leela {

inline constexpr int64_t kMaxPuzzles = 10'000'000;

struct Puzzle {
  std::string id;
  chess::Position start = chess::Position::start();
  /// A Lichess puzzle's moves. The opponent plays the first, and the solver must find every second.
  std::vector<chess::Move> line;
  /// In an EPD puzzle, the solver must play one of `best` if there are any, and none of `avoid`.
  std::vector<chess::Move> best;
  std::vector<chess::Move> avoid;
  std::optional<int> rating;
  std::string themes;  ///< Separated by spaces.
};

/// Reads the first `limit` puzzles of files in Lichess's CSV format, with or without its header, or
/// in EPD. They may be compressed. Throws an Error that names the line of a bad puzzle, and for a
/// file with none, or for more than kMaxPuzzles.
std::vector<Puzzle> read_puzzles(const std::vector<std::string>& paths,
                                 std::optional<int64_t> limit = std::nullopt,
                                 const std::string& encoding = {});

}  // namespace tabiya::leela
