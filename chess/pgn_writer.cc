#include "tabiya/chess/pgn_writer.h"

#include "tabiya/chess/fen.h"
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

std::string pgn_text(PgnTags tags, std::span<const Move> moves, const Position& start) {
  if (start.needs_chess960()) tags.all.emplace_back("Variant", "Chess960");
  if (start != Position::start()) {
    tags.all.emplace_back("SetUp", "1");
    tags.all.emplace_back("FEN", to_fen(start));
  }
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
  Position position = start;
  if (start.to_move() == kBlack && !moves.empty())
    add(std::to_string(start.setup().move_number) + "...");
  for (const Move move : moves) {
    if (position.to_move() == kWhite) add(std::to_string(position.setup().move_number) + '.');
    add(to_san(move, position));
    position = position.after(move);
  }
  add(tags["Result"]);
  return text + "\n\n";
}

}  // namespace tabiya::chess
