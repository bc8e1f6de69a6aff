#include "tabiya/leela/play/move_text.h"

#include "tabiya/chess/error.h"
#include "tabiya/chess/san.h"
#include "tabiya/chess/uci.h"
#include "tabiya/leela/play/words.h"

namespace tabiya::leela {
namespace {

chess::Move parse_move(const std::string& word, const chess::Position& position) {
  try {
    return chess::parse_san(word, position, chess::legal_moves(position));
  } catch (const chess::Error&) {
    // For two squares, the UCI parser's error also lists the moves that are possible.
    const bool names_squares = word.size() >= 4 && chess::parse_square(word.substr(0, 2)) &&
                               chess::parse_square(word.substr(2, 2));
    if (!names_squares) throw;
    return chess::parse_uci(word, position);
  }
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
