#pragma once

// The smallest parts of PGN: blanks, lines, and the words of movetext.

#include <strings.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "tabiya/chess/pgn.h"

namespace tabiya::chess::pgn {

inline constexpr auto kNowhere = std::string_view::npos;

/// A set of bytes with constant-time lookup.
class ByteSet {
 public:
  constexpr explicit ByteSet(std::string_view bytes) {
    for (const char byte : bytes) holds_[static_cast<unsigned char>(byte)] = true;
  }
  constexpr bool operator()(char byte) const { return holds_[static_cast<unsigned char>(byte)]; }
  /// Returns the index of the first byte that is in the set, or the text's size if there is none.
  size_t first_in(std::string_view text) const {
    return std::ranges::find_if(text, std::ref(*this)) - text.begin();
  }
  /// Returns how many bytes at the start of the text are in the set.
  size_t span_of(std::string_view text) const {
    return std::ranges::find_if_not(text, std::ref(*this)) - text.begin();
  }

 private:
  std::array<bool, 256> holds_{};
};

inline constexpr ByteSet kEndsLine("\r\n");
inline constexpr ByteSet kDigit("0123456789");

inline bool is_same_name(std::string_view a, std::string_view b) {
  return a.size() == b.size() && (a.empty() || ::strncasecmp(a.begin(), b.begin(), a.size()) == 0);
}

inline std::string_view first_line_of(std::string_view text) {
  return text.substr(0, kEndsLine.first_in(text));
}

/// Removes leading white space, and returns how many lines end in it.
int skip_space(std::string_view& text);
std::string_view trimmed(std::string_view text);

/// Removes the word that the text starts with, or else its first byte.
std::string_view take_word(std::string_view& text);

/// What a word says. One word may have all parts, as "4.Qxf7#1-0" has, and an annotation has none.
struct Word {
  std::optional<int> number;
  bool has_ellipsis = false;
  std::string move;  ///< It looks like a move of some variant or language. It has no annotation.
  bool claims_mate = false;
  std::string_view result;  ///< In its standard spelling.
  bool is_unknown = false;
};
Word read_word(std::string_view text);

bool is_null_move(std::string_view move);
/// Returns the result in its standard spelling, or an empty one.
std::string_view result_in_tag(std::string_view value);
bool ends_with_result(std::string_view text);

}  // namespace tabiya::chess::pgn
