#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tabiya/chess/history.h"

namespace tabiya::leela {

struct Opening {
  chess::Position start = chess::Position::start();
  std::vector<chess::Move> moves;

  chess::History game() const;
};

/// As in lc0's self-play, a game of this length is a draw.
inline constexpr int kMaxGamePlies = 450;

/// Without a limit on the plies, a longer line is taken for a whole game and refused.
inline constexpr int kMaxBookPlies = 60;

struct BookOptions {
  std::optional<int> plies;  ///< Each line of a PGN book is cut after this many.
  int64_t count = 1;         ///< At most this many openings are kept.
  uint64_t seed = 42;
  std::string encoding;  ///< As TextReader takes it.
};

/// Returns a random sample of a book's openings, in random order. The book is PGN, or has an EPD or
/// a FEN on each line, and may be compressed. Throws an Error that names the line of a bad opening.
std::vector<Opening> read_book(const std::string& path, const BookOptions& options);

}  // namespace tabiya::leela
