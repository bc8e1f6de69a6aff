#include "tabiya/leela/play/epd.h"

#include <algorithm>

#include "tabiya/chess/fen.h"
#include "tabiya/leela/play/words.h"

namespace tabiya::leela {
namespace {

std::map<std::string, std::string> operations_of(std::string_view text) {
  std::map<std::string, std::string> operations;
  std::string operation;
  bool is_quoted = false;
  for (const char letter : std::string(text) + ';') {
    if (letter == '"') {
      is_quoted = !is_quoted;
    } else if (letter != ';' || is_quoted) {
      operation += letter;
    } else {
      if (const std::vector<std::string_view> words = words_of(operation); !words.empty())
        operations.emplace(words[0], words.size() > 1 ? text_between(words[1], words.back()) : "");
      operation.clear();
    }
  }
  return operations;
}

}  // namespace

bool Epd::starts(std::string_view line) {
  line = trimmed(line);
  const std::string_view board = line.substr(0, line.find_first_of(" \t"));
  return std::ranges::count(board, '/') == 7 &&
         board.find_first_not_of("/12345678pnbrqkPNBRQK") == std::string_view::npos;
}

Epd Epd::parse(std::string_view line) {
  constexpr size_t kFields = 4;
  const std::vector<std::string_view> words = words_of(line.substr(0, line.find(';')));
  if (words.size() < kFields) return {chess::parse_fen(line), {}};
  size_t fields = kFields;
  while (fields < std::min(words.size(), kFields + 2) && whole_number(words[fields])) ++fields;
  const std::string_view last = words[fields - 1];
  auto operations = operations_of({last.end(), line.end()});
  std::string fen(text_between(words.front(), last));
  if (fields == kFields) {
    fen += ' ' + (operations.contains("hmvc") ? operations["hmvc"] : "0");
    fen += ' ' + (operations.contains("fmvn") ? operations["fmvn"] : "1");
  }
  return {chess::parse_fen(fen), std::move(operations)};
}

bool is_blank_line(std::string_view line) {
  const size_t first = line.find_first_not_of(" \t,;|\"");
  return first == std::string_view::npos || line[first] == '#';
}

}  // namespace tabiya::leela
