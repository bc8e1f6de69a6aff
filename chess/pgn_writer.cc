#include "tabiya/chess/pgn_writer.h"

#include "tabiya/chess/san.h"

namespace tabiya::chess {
namespace {

constexpr size_t kLineLength = 79;

std::string escaped(const std::string& value) {
  std::string text;
  for (const char letter : value) {
    if (letter == '"' || letter == '\\') text += '\\';
    text += static_cast<unsigned char>(letter) < ' ' || letter == '\x7f' ? '?' : letter;
  }
  return text;
}

}  // namespace

std::string pgn_text(const PgnTags& tags, std::span<const Move> moves) {
  std::string text;
  for (const auto& [name, value] : tags.all) text += '[' + name + " \"" + escaped(value) + "\"]\n";
  size_t line_start = text.size();
  const auto add = [&](std::string_view word) {
    const bool wraps =
        text.size() == line_start || text.size() - line_start + word.size() > kLineLength;
    if (wraps) line_start = text.size();
    text += wraps ? '\n' : ' ';
    text += word;
  };
  Position position = Position::start();
  for (const Move move : moves) {
    if (position.to_move() == kWhite) add(std::to_string(position.setup().move_number) + '.');
    add(to_san(move, position));
    position = position.after(move);
  }
  add(tags["Result"]);
  return text + "\n\n";
}

}  // namespace tabiya::chess
