#pragma once

// Reads a game's tags, and decides which of them belong to the next game.

#include <optional>
#include <string_view>

#include "tabiya/chess/pgn.h"

namespace tabiya::chess::pgn {

/// Whether the text starts with a tag in the standard's form, [Name "value"].
bool starts_with_tag(std::string_view text);
/// Whether it starts with a tag that identifies a game, such as Event, White or FEN, even one whose
/// quotes or brackets are damaged. At the start of a line, such a tag ends any game before it.
bool starts_with_main_tag(std::string_view text);

struct Header {
  PgnTags tags;                   ///< It is empty if the text was only a title in brackets.
  bool is_whole = false;          ///< The next game's tags follow, so this game has no moves.
  std::optional<PgnFault> fault;  ///< Its line is not set.
};

/// Removes one game's tags from a text that starts with [ or with a main tag.
Header take_header(std::string_view& text);

}  // namespace tabiya::chess::pgn
