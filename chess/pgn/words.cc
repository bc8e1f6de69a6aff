#include "tabiya/chess/pgn/words.h"

#include <charconv>

#include "tabiya/chess/san.h"

namespace tabiya::chess::pgn {
namespace {

constexpr ByteSet kSpace(" \t\r\n\f\v\x1a");
constexpr ByteSet kEndsWord(" \t\r\n\f\v\x1a{}()[];$*");
constexpr ByteSet kDot(".");
constexpr ByteSet kAnnotates("!?+-=/#~<>&|^_,.");
constexpr ByteSet kSpellsMove("abcdefgh12345678x:-=@/()qrnABCDEFGHIJKLMNOPQRSTUVWXYZ");
constexpr ByteSet kSpellsCastling("Oo0-");
constexpr ByteSet kNamesPromotion("QRBN");
/// Every result has one of these, and few moves do.
constexpr ByteSet kSuggestsResult("0/");
constexpr size_t kMaxWordBytes = 256;
constexpr size_t kMaxMoveBytes = 12;

constexpr std::pair<std::string_view, std::string_view> kResults[] = {
    {"1/2-1/2", "1/2-1/2"}, {"1-0", "1-0"},         {"0-1", "0-1"},
    {"1/2:1/2", "1/2-1/2"}, {"1:0", "1-0"},         {"0:1", "0-1"},
    {"0.5-0.5", "1/2-1/2"}, {"0,5-0,5", "1/2-1/2"}, {"1/2", "1/2-1/2"}};

size_t wide_space_length(std::string_view text) {
  for (const std::string_view space :
       {"\u00A0", "\u2002", "\u2003", "\u2007", "\u2009", "\u200B", "\u2028", "\u202F", "\u3000"}) {
    if (text.starts_with(space)) return space.size();
  }
  return 0;
}

/// Returns the length of the no-break or typographic space that the text starts with, or 0.
inline size_t wide_space_at(std::string_view text) {
  return static_cast<unsigned char>(text[0]) < 0x80 ? 0 : wide_space_length(text);
}

size_t word_length(std::string_view text) {
  text = text.substr(0, kMaxWordBytes);
  size_t length = 0;
  while (length < text.size() && !kEndsWord(text[length]) &&
         wide_space_at(text.substr(length)) == 0)
    ++length;
  return length;
}

std::string_view without_annotation(std::string_view word) {
  while (!word.empty() && kAnnotates(word.back())) word.remove_suffix(1);
  return word;
}

bool looks_like_move(std::string_view word) {
  if (word.size() < 2 || word.size() > kMaxMoveBytes) return false;
  if (kSpellsCastling.span_of(word) == word.size()) {
    const auto letters = std::ssize(word) - std::ranges::count(word, '-');
    return word[0] != '-' && (letters == 2 || letters == 3);
  }
  const auto is_square = [](char file, char rank) {
    return file >= 'a' && file <= 'h' && rank >= '1' && rank <= '8';
  };
  return word[0] >= '@' && kSpellsMove.span_of(word) == word.size() &&
         std::ranges::adjacent_find(word, is_square) != word.end();
}

/// Reads a word that has no number and no result. Returns false if it is unknown.
bool read_move(std::string_view text, Word& word) {
  if (is_null_move(text)) {
    word.move = text;
    return true;
  }
  // This is what a narrower encoding leaves of castling in Cyrillic letters.
  if (text.starts_with("?-?")) return false;
  std::string_view move = without_annotation(text);
  for (const std::string_view en_passant : {"e.p", "ep"}) {
    if (move.ends_with(en_passant))
      move = without_annotation(move.substr(0, move.size() - en_passant.size()));
  }
  if (move.ends_with('N') && move.size() > 1 && kAnnotates(move[move.size() - 2]) &&
      move[move.size() - 2] != '=' && move[move.size() - 2] != '/') {
    move = without_annotation(move.substr(0, move.size() - 1));  // It marks a novelty.
  }
  // These stand for a novelty and a diagram.
  if (move.empty() || move == "N" || move == "TN" || move == "D") return true;
  if (!looks_like_move(move)) return false;
  word.move = move;
  word.claims_mate = text.find('#', move.size()) != kNowhere;
  return true;
}

std::string_view standard_result(std::string_view text) {
  for (const auto& [spelling, result] : kResults) {
    if (text == spelling) return result;
  }
  return text == "*" ? "*" : "";
}

Word read_ascii_word(std::string_view text) {
  Word word;
  if (text.starts_with('$')) return word;
  if (!text.empty() && (kDigit(text[0]) || text[0] == '*')) {
    word.result = standard_result(without_annotation(text));
    if (!word.result.empty()) return word;
  }
  const size_t digits = kDigit.span_of(text);
  const size_t dots = kDot.span_of(text.substr(digits));
  if (digits > 0 && (dots > 0 || digits == text.size()) && !is_null_move(text)) {
    word.is_unknown =
        std::from_chars(text.begin(), text.begin() + digits, word.number.emplace()).ec !=
        std::errc();
  }
  if (word.number || digits == 0) {
    word.has_ellipsis = dots > 1;
    text.remove_prefix(digits + dots);
  }
  if (text.empty()) return word;
  if (kSuggestsResult.first_in(text) < text.size()) {
    for (const auto& [spelling, result] : kResults) {
      if (!text.ends_with(spelling) ||
          !read_move(text.substr(0, text.size() - spelling.size()), word))
        continue;
      word.result = result;
      return word;
    }
  }
  if (!read_move(text, word)) word.is_unknown = true;
  return word;
}

}  // namespace

int skip_space(std::string_view& text) {
  int lines = 0;
  while (!text.empty()) {
    const size_t length = kSpace(text[0]) ? 1 : wide_space_at(text);
    if (length == 0) break;
    if (kEndsLine(text[0]) && !text.starts_with("\r\n")) ++lines;
    text.remove_prefix(length);
  }
  return lines;
}

std::string_view trimmed(std::string_view text) {
  skip_space(text);
  while (!text.empty() && (kSpace(text.back()) || text.ends_with("\u00A0")))
    text.remove_suffix(kSpace(text.back()) ? 1 : 2);
  return text;
}

std::string_view take_word(std::string_view& text) {
  size_t length = text.starts_with('$') ? 1 + kDigit.span_of(text.substr(1)) : word_length(text);
  const std::string_view start = text.substr(0, length);
  const std::string_view rest = text.substr(length);
  if (rest.size() >= 3 && rest[0] == '(' && kNamesPromotion(rest[1]) && rest[2] == ')') {
    // This is a promotion, as in "a8(Q)". After a piece's move, "(N)" marks a novelty.
    const std::string_view move = start.substr(ByteSet("0123456789.").span_of(start));
    if (ByteSet("abcdefgh").span_of(move) > 0 && (move.ends_with('1') || move.ends_with('8'))) {
      length += 3 + word_length(rest.substr(3));
    }
  } else if (rest.starts_with(" - ") &&
             (start == "1" || start == "0" || start == "1/2" || start == "½")) {
    length += 3 + word_length(rest.substr(3));
  }
  const std::string_view word = text.substr(0, std::max<size_t>(length, 1));
  text.remove_prefix(word.size());
  return word;
}

Word read_word(std::string_view text) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte > ' ' && byte < 0x80; }))
    return read_ascii_word(text);
  std::string ascii = ascii_spelling(text);
  std::erase(ascii, ' ');
  return read_ascii_word(ascii);
}

bool is_null_move(std::string_view move) {
  return move == "--" || move == "Z0" || move == "0000" || move == "@@@@";
}

std::string_view result_in_tag(std::string_view value) {
  const Word word = read_word(value);
  return word.move.empty() ? word.result : "";
}

bool ends_with_result(std::string_view text) {
  text = trimmed(text);
  return text.ends_with('*') || text.ends_with("½") ||
         std::ranges::any_of(kResults,
                             [&](const auto& known) { return text.ends_with(known.first); });
}

}  // namespace tabiya::chess::pgn
