#include "tabiya/leela/play/move_text.h"

#include <cctype>
#include <vector>

#include "tabiya/chess/error.h"
#include "tabiya/chess/san.h"
#include "tabiya/chess/uci.h"
#include "tabiya/leela/play/words.h"

namespace tabiya::leela {
namespace {

bool names_squares(const std::string& word) {
  return word.size() >= 4 && chess::parse_square(word.substr(0, 2)) &&
         chess::parse_square(word.substr(2, 2));
}

chess::Move parse_exactly(const std::string& word, const chess::Position& position) {
  try {
    return chess::parse_san(word, position, chess::legal_moves(position));
  } catch (const chess::Error&) {
    // For two squares, the UCI parser's error also lists the moves that are possible.
    if (!names_squares(word)) throw;
    return chess::parse_uci(word, position);
  }
}

/// Returns a move that was typed in any letter case, as in nf3 or E2E4, in the standard one. A
/// first letter b may be a file or a bishop, so the reading that is closer to the word comes first.
std::vector<std::string> standard_spellings(const std::string& word) {
  std::string lower = word;
  for (char& letter : lower)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (lower.find_first_of("nbrqk") != 0) return {lower};
  const std::string piece = static_cast<char>(std::toupper(lower[0])) + lower.substr(1);
  const bool has_small_letters = word.find_first_of("abcdefgh") != std::string::npos;
  if (lower[0] != 'b' || (word[0] == 'B' && has_small_letters)) return {piece};
  if (names_squares(lower)) return {lower};
  return word[0] == 'B' ? std::vector{piece, lower} : std::vector{lower, piece};
}

chess::Move parse_move(const std::string& word, const chess::Position& position) {
  std::vector<std::string> spellings = standard_spellings(word);
  spellings.insert(spellings.begin(), word);
  for (const std::string& spelling : spellings) {
    try {
      return parse_exactly(spelling, position);
    } catch (const chess::Error&) {  // NOLINT(bugprone-empty-catch): it is reported below.
    }
  }
  return parse_exactly(spellings[1], position);
}

}  // namespace

void play_move_text(chess::History& game, std::string_view text) {
  for (std::string_view word : words_of(text)) {
    const size_t digits = word.find_first_not_of("0123456789");
    if (digits != std::string_view::npos && word[digits] == '.')
      word.remove_prefix(std::min(word.find_first_not_of('.', digits), word.size()));
    if (word.empty() || word == "1-0" || word == "0-1" || word == "1/2-1/2" || word == "*")
      continue;
    game.play(parse_move(excerpt(word), game.current()));
  }
}

std::string move_text(chess::Position position, std::span<const chess::Move> moves) {
  std::string text;
  for (const chess::Move move : moves) {
    const bool is_white = position.to_move() == chess::kWhite;
    const bool is_first = text.empty();
    if (!is_first) text += ' ';
    if (is_white || is_first)
      text += std::to_string(position.setup().move_number) + (is_white ? ". " : "... ");
    text += chess::to_san(move, position);
    position = position.after(move);
  }
  return text;
}

}  // namespace tabiya::leela
