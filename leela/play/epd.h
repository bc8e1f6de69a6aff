#pragma once

#include <map>
#include <string>
#include <string_view>

#include "tabiya/chess/position.h"

namespace tabiya::leela {

/// One line of an EPD file: a position, and operations such as `bm Nf3; id "first";`.
struct Epd {
  chess::Position position;
  std::map<std::string, std::string> operations;  ///< Operands by opcode, without their quotes.

  /// Whether the line starts with a board, as EPD and FEN do.
  static bool starts(std::string_view line);
  /// Also takes a whole FEN in place of the first four fields. Throws a chess::Error if it is
  /// wrong.
  static Epd parse(std::string_view line);
};

/// Whether a line of an EPD or CSV file is empty or a comment.
bool is_blank_line(std::string_view line);

}  // namespace tabiya::leela
