#pragma once

// Cuts a PGN stream into blocks of whole games, which threads can then parse at once.

#include <optional>
#include <string>

#include "tabiya/chess/pgn.h"

namespace tabiya::chess::pgn {

struct Block {
  std::string text;
  bool ends_in_a_game = false;  ///< Its last game has more than kMaxPgnGameBytes, and is cut off.
};

/// Where the cuts fall depends only on the text.
class Blocks {
 public:
  explicit Blocks(PgnSource source) : source_(std::move(source)) {}

  /// Returns the next block, or nothing at the end.
  std::optional<Block> next();

  /// Whether a part was UTF-16 with no byte-order mark, as PowerShell appends it. Its NUL bytes
  /// are removed, which leaves the moves right.
  bool has_utf16() const { return has_utf16_; }
  /// Whether there were NUL bytes in place of text. Each run of them becomes one, and costs any
  /// game that it is in.
  bool has_holes() const { return has_holes_; }

 private:
  /// Returns false if the stream has fewer bytes.
  bool fill(size_t bytes);
  void append(std::string_view piece);
  void end_nuls(std::string_view next);
  Block take(size_t bytes);

  PgnSource source_;
  std::string buffer_;
  size_t nuls_ = 0;  ///< The length of the run of NUL bytes that was read last.
  bool has_ended_ = false;
  bool has_utf16_ = false;
  bool has_holes_ = false;
};

}  // namespace tabiya::chess::pgn
