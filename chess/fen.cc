#include "tabiya/chess/fen.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <vector>

#include "tabiya/chess/error.h"

namespace tabiya::chess {
namespace {

constexpr size_t kMaxLength = 256;
constexpr int kMaxCounter = 99999;

/// A letter, whose case is its colour.
struct Letter {
  Color color;
  char lower;

  static Letter read(char letter) {
    if (letter < 'A' || letter > 'Z') return {kBlack, letter};
    return {kWhite, static_cast<char>(letter - 'A' + 'a')};
  }
  char written() const { return color == kWhite ? static_cast<char>(lower - 'a' + 'A') : lower; }
};

std::vector<std::string_view> fields_of(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  std::vector<std::string_view> fields;
  for (size_t at = text.find_first_not_of(kSpace); at != std::string_view::npos;) {
    const size_t end = text.find_first_of(kSpace, at);
    fields.push_back(text.substr(at, end - at));
    at = text.find_first_not_of(kSpace, end);
  }
  return fields;
}

void read_rank(std::string_view text, int rank, Board& board) {
  int file = 0;
  for (const char symbol : text) {
    if (symbol >= '1' && symbol <= '8') {
      file += symbol - '0';
      continue;
    }
    const Letter letter = Letter::read(symbol);
    const size_t piece = kPieceLetters.find(letter.lower);
    if (piece == std::string_view::npos) {
      throw Error(
          fmt::format("rank {}, \"{}\", has '{}', which is not a piece", rank + 1, text, symbol),
          "use PNBRQK for White, pnbrqk for Black, and 1 to 8 for empty squares");
    }
    if (file < 8) board.put(letter.color, static_cast<Piece>(piece), bit(square_at(file, rank)));
    ++file;
  }
  if (file != 8) {
    throw Error(fmt::format("rank {}, \"{}\", has {} squares, not 8", rank + 1, text, file));
  }
}

Board read_board(std::string_view text) {
  if (const auto ranks = std::ranges::count(text, '/') + 1; ranks != 8) {
    throw Error(fmt::format("the board has {} ranks, not 8", ranks));
  }
  Board board;
  for (int rank = 7; rank >= 0; --rank) {
    const size_t slash = text.find('/');
    read_rank(text.substr(0, slash), rank, board);
    if (rank > 0) text.remove_prefix(slash + 1);
  }
  return board;
}

Color read_side(std::string_view text) {
  if (text == "w") return kWhite;
  if (text == "b") return kBlack;
  throw Error(fmt::format("the side to move is \"{}\", not w or b", text));
}

Square read_castling_rook(char symbol, const Board& board) {
  const auto [color, letter] = Letter::read(symbol);
  if (letter >= 'a' && letter <= 'h') return seen_by(color, square_at(letter - 'a', 0));
  if (letter != 'k' && letter != 'q') {
    throw Error(fmt::format("'{}' is not a castling right", symbol),
                "use KQkq or the rooks' files, or - for none");
  }
  const Wing wing = letter == 'k' ? Wing::kKingside : Wing::kQueenside;
  if (const auto rook = outermost_rook(board, color, wing)) return *rook;
  throw Error(
      fmt::format("castling right {} needs {}'s king on its back rank, with a rook on the {}",
                  symbol, color_name(color), letter == 'k' ? "kingside" : "queenside"),
      "take out that castling right");
}

std::optional<Square> read_en_passant(std::string_view text) {
  if (text == "-") return std::nullopt;
  if (const auto square = parse_square(text)) return square;
  throw Error(fmt::format("the en-passant field is \"{}\", not a square or -", text));
}

int read_counter(std::string_view text, std::string_view name) {
  int count = 0;
  const char* const last = text.end();
  const auto [end, error] = std::from_chars(text.begin(), last, count);
  if (error == std::errc{} && end == last && count >= 0 && count <= kMaxCounter) return count;
  throw Error(
      fmt::format("the {} is \"{}\", not a whole number from 0 to {}", name, text, kMaxCounter));
}

std::string board_text(const Board& board) {
  std::string text;
  for (int rank = 7; rank >= 0; --rank) {
    for (int file = 0; file < 8; ++file) {
      const Square square = square_at(file, rank);
      if (const auto piece = board.piece_on(square)) {
        const Color color = contains(board.pieces(kWhite), square) ? kWhite : kBlack;
        text += Letter{color, kPieceLetters[*piece]}.written();
      } else if (file > 0 && !contains(board.occupied(), square - 1)) {
        ++text.back();
      } else {
        text += '1';
      }
    }
    if (rank > 0) text += '/';
  }
  return text;
}

std::string castling_text(const Position& position) {
  std::string text;
  for (const Color color : {kWhite, kBlack}) {
    for (const Wing wing : {Wing::kKingside, Wing::kQueenside}) {
      const auto rook = position.castling_rook(color, wing);
      if (!rook) continue;
      const char bare = wing == Wing::kKingside ? 'k' : 'q';
      const bool outermost = rook == outermost_rook(position.board(), color, wing);
      text += Letter{color, outermost ? bare : square_name(*rook)[0]}.written();
    }
  }
  return text.empty() ? "-" : text;
}

}  // namespace

Position parse_fen(std::string_view fen) {
  if (fen.size() > kMaxLength) {
    throw Error(fmt::format("a FEN has at most {} characters, not {}", kMaxLength, fen.size()));
  }
  const std::vector<std::string_view> fields = fields_of(fen);
  if (fields.size() < 4 || fields.size() > 6) {
    throw Error(fmt::format("a FEN has 4 to 6 fields, not {}", fields.size()),
                fmt::format("write it as in \"{}\"", to_fen(Position::start())));
  }

  Setup setup{.board = read_board(fields[0]), .to_move = read_side(fields[1])};
  if (fields[2] != "-") {
    for (const char right : fields[2]) {
      setup.castling_rooks |= bit(read_castling_rook(right, setup.board));
    }
  }
  setup.en_passant = read_en_passant(fields[3]);
  if (fields.size() > 4) setup.rule50 = read_counter(fields[4], "halfmove clock");
  // Some programs count moves from 0.
  if (fields.size() > 5) setup.move_number = std::max(read_counter(fields[5], "move number"), 1);
  return Position(setup);
}

std::string to_fen(const Position& position) {
  const Setup& setup = position.setup();
  return fmt::format("{} {} {} {} {} {}", board_text(setup.board),
                     setup.to_move == kWhite ? 'w' : 'b', castling_text(position),
                     setup.en_passant ? square_name(*setup.en_passant) : "-", setup.rule50,
                     setup.move_number);
}

}  // namespace tabiya::chess
