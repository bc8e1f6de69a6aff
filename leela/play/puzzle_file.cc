#include "tabiya/leela/play/puzzle_file.h"

#include <fmt/core.h>

#include <algorithm>

#include "tabiya/chess/error.h"
#include "tabiya/chess/fen.h"
#include "tabiya/chess/san.h"
#include "tabiya/engine/base/error.h"
#include "tabiya/leela/play/epd.h"
#include "tabiya/leela/play/words.h"
#include "tabiya/leela/util/nearest.h"
#include "tabiya/leela/util/plural.h"
#include "tabiya/leela/util/text_reader.h"

namespace tabiya::leela {
namespace {

constexpr int64_t kMaxTitleLines = 20;
constexpr int64_t kMaxRating = 10'000;

using Cells = std::vector<std::string>;

Cells cells_of(std::string_view row, char separator) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  Cells cells(1);
  bool is_quoted = false;
  for (size_t i = 0; i < row.size(); ++i) {
    if (row[i] == '"') {
      is_quoted = !is_quoted;
      if (is_quoted && i > 0 && row[i - 1] == '"') cells.back() += '"';
    } else if (row.substr(i).starts_with(kNoBreakSpace)) {
      cells.back() += ' ';
      i += kNoBreakSpace.size() - 1;
    } else if (row[i] == separator && !is_quoted) {
      cells.emplace_back();
    } else {
      cells.back() += row[i];
    }
  }
  for (std::string& cell : cells) cell = std::string(trimmed(cell));
  return cells;
}

/// Where a CSV file has each field. A field that it lacks is past the last cell.
struct Columns {
  char separator = ',';
  bool has_header = false;
  size_t id = 0;
  size_t fen = 1;
  size_t moves = 2;
  size_t rating = 3;
  size_t themes = 7;

  /// Returns the columns if the row is a header, or a puzzle in Lichess's order.
  static std::optional<Columns> of(std::string_view row) {
    for (const char separator : {',', ';', '\t', '|'}) {
      const Cells cells = cells_of(row, separator);
      if (cells.size() > 2 && Epd::starts(cells[1])) return Columns{separator};
      const auto find = [&](std::string_view name) {
        const auto cell = std::ranges::find(cells, name, lowered);
        return cell == cells.end() ? SIZE_MAX : static_cast<size_t>(cell - cells.begin());
      };
      if (find("fen") == SIZE_MAX || find("moves") == SIZE_MAX) continue;
      return Columns{separator,     true,           find("puzzleid"), find("fen"),
                     find("moves"), find("rating"), find("themes")};
    }
    return std::nullopt;
  }
};

chess::Move parse_puzzle_move(std::string_view text, const chess::Position& position) {
  return chess::parse_san(excerpt(text), position, chess::legal_moves(position));
}

std::optional<int> parse_rating(const std::string& text) {
  if (text.empty()) return std::nullopt;
  std::string digits = text;
  // A spreadsheet may have added a thousands separator.
  if (text.size() == 5 && std::string_view(",. '").find(text[1]) != std::string_view::npos)
    digits.erase(1, 1);
  const int64_t rating = whole_number(digits).value_or(-1);
  if (rating >= 0 && rating <= kMaxRating) return static_cast<int>(rating);
  throw chess::Error(fmt::format("the rating \"{}\" is not a whole number from 0 to {}",
                                 excerpt(text), kMaxRating),
                     "write only its digits");
}

Puzzle csv_puzzle(std::string_view row, const Columns& columns) {
  const Cells cells = cells_of(row, columns.separator);
  const auto cell = [&](size_t column) { return column < cells.size() ? cells[column] : ""; };
  Puzzle puzzle = {.id = cell(columns.id),
                   .start = chess::parse_fen(cell(columns.fen)),
                   .rating = parse_rating(cell(columns.rating)),
                   .themes = cell(columns.themes)};
  chess::Position position = puzzle.start;
  const std::string moves = cell(columns.moves);
  for (const std::string_view word : words_of(moves)) {
    puzzle.line.push_back(parse_puzzle_move(word, position));
    position = position.after(puzzle.line.back());
  }
  if (!puzzle.line.empty() && puzzle.line.size() % 2 == 0) return puzzle;
  throw chess::Error("the puzzle has " + count_of(puzzle.line.size(), "move"),
                     "start with the opponent's move and end with the solver's, as Lichess does");
}

Puzzle epd_puzzle(std::string_view line) {
  Epd epd = Epd::parse(line);
  const auto moves_of = [&](const std::string& opcode) {
    std::string& operands = epd.operations[opcode];
    std::ranges::replace(operands, ',', ' ');
    std::vector<chess::Move> moves;
    for (const std::string_view word : words_of(operands)) {
      // Some suites put a space before a check's sign.
      if (word.find_first_not_of("+#!?") != std::string_view::npos)
        moves.push_back(parse_puzzle_move(word, epd.position));
    }
    return moves;
  };
  Puzzle puzzle = {.id = epd.operations["id"],
                   .start = epd.position,
                   .best = moves_of("bm"),
                   .avoid = moves_of("am")};
  if (!puzzle.best.empty() || !puzzle.avoid.empty()) return puzzle;
  throw chess::Error("the position has no move to find or to avoid", "add one, as in: bm Nf3;");
}

void read_file(const std::string& path, const std::string& encoding, int64_t limit,
               std::vector<Puzzle>& puzzles) {
  TextReader text(path, encoding);
  const size_t earlier = puzzles.size();
  std::optional<Columns> columns;
  bool is_epd = false;
  std::string header;
  int64_t number = 0;
  while (std::ssize(puzzles) < limit) {
    const std::optional<std::string> line = text.next_line();
    if (!line) break;
    ++number;
    if (is_blank_line(*line) || *line == header) continue;
    if (!columns && !is_epd) {
      columns = Columns::of(*line);
      is_epd = !columns && Epd::starts(*line);
      if (columns && columns->has_header) header = *line;
      // A title may stand above the table, but a line with a board is a puzzle that is wrong.
      const bool is_unknown = !columns && !is_epd;
      if (is_unknown && (number > kMaxTitleLines || std::ranges::count(*line, '/') >= 6)) break;
      if (is_unknown || !header.empty()) continue;
    }
    try {
      puzzles.push_back(is_epd ? epd_puzzle(*line) : csv_puzzle(*line, *columns));
    } catch (const chess::Error& error) {
      throw Error(fmt::format("{}:{}: {}", path, number, error.what()));
    }
    if (puzzles.back().id.empty()) puzzles.back().id = fmt::format("{}:{}", path, number);
  }
  if (puzzles.size() > earlier) return;
  throw Error(
      path + ": the file does not start with a puzzle",
      "use Lichess's CSV, with the columns PuzzleId,FEN,Moves,Rating, or EPD with bm or am");
}

}  // namespace

std::vector<Puzzle> read_puzzles(const std::vector<std::string>& paths,
                                 std::optional<int64_t> limit, const std::string& encoding) {
  const int64_t wanted = std::min(limit.value_or(INT64_MAX), kMaxPuzzles + 1);
  std::vector<Puzzle> puzzles;
  for (const std::string& path : paths) {
    if (std::ssize(puzzles) < wanted) read_file(path, encoding, wanted, puzzles);
  }
  if (std::ssize(puzzles) <= kMaxPuzzles) return puzzles;
  throw Error(fmt::format("the files have more than {} puzzles", kMaxPuzzles), "set a limit");
}

}  // namespace tabiya::leela
