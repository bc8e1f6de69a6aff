#include "tabiya/chess/san.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "tabiya/chess/error.h"
#include "tabiya/chess/fen.h"

namespace tabiya::chess {
namespace {

constexpr std::string_view kCapitals = "PNBRQK";
constexpr std::string_view kMarks = "xX:-=/()+#!?";
constexpr Bitboard kFirstFile = 0x0101010101010101;

Bitboard file_squares(int file) { return kFirstFile << file; }
Bitboard rank_squares(int rank) { return Bitboard{0xff} << 8 * rank; }

/// What a move's text says of it.
struct Description {
  std::optional<Wing> castling;
  std::optional<Piece> piece;
  Bitboard origins = ~Bitboard{0};
  Square to = 0;
  std::optional<Piece> promotion;
};

/// The wing that "OO" or "OOO" names, in any spelling.
std::optional<Wing> castling_of(std::string_view core) {
  if (core.find_first_not_of("Oo0") != std::string_view::npos) return std::nullopt;
  if (core.size() == 2) return Wing::kKingside;
  return core.size() == 3 ? std::optional(Wing::kQueenside) : std::nullopt;
}

std::optional<Description> describe(std::string_view text) {
  // Captures, checks, dashes and marks say nothing that the rest does not.
  if (text.ends_with("e.p.")) text.remove_suffix(4);
  if (text.ends_with("ep")) text.remove_suffix(2);
  std::array<char, 8> letters{};
  size_t count = 0;
  for (const char letter : text) {
    const bool counts = (letter >= '0' && letter <= '9') || (letter >= 'A' && letter <= 'W') ||
                        (letter >= 'a' && letter <= 'w');
    if (counts ? count == letters.size() : kMarks.find(letter) == std::string_view::npos)
      return std::nullopt;
    if (counts) letters[count++] = letter;
  }
  std::string_view core(letters.data(), count);
  // A mark in place of the piece's letter must not pass for a pawn's move.
  if (count < 2 || text.front() != core.front()) return std::nullopt;
  Description move;
  if (core.front() == 'O' || core.front() == 'o' || core.front() == '0') {
    move.castling = castling_of(core);
    return move.castling ? std::optional(move) : std::nullopt;
  }
  if (const size_t piece = kCapitals.find(core.front()); piece != std::string_view::npos) {
    move.piece = static_cast<Piece>(piece);
    core.remove_prefix(1);
  }
  if (core.size() > 2 && core.back() == 'N' &&
      (move.piece > kPawn || !(core.ends_with("1N") || core.ends_with("8N"))))
    core.remove_suffix(1);  // Marks a novelty.
  if (core.back() > '9') {
    const size_t piece = kCapitals.find(static_cast<char>(std::toupper(core.back())));
    if (piece == std::string_view::npos) return std::nullopt;
    move.promotion = static_cast<Piece>(piece);
    core.remove_suffix(1);
  }
  const std::optional<Square> to = parse_square(core.substr(std::max<size_t>(core.size(), 2) - 2));
  if (!to) return std::nullopt;
  move.to = *to;
  core.remove_suffix(2);
  if (!move.piece && core.size() < 2) move.piece = kPawn;
  if (move.piece == kPawn && core.empty()) move.origins = file_squares(file_of(*to));
  for (const char letter : core) {
    const bool is_file = letter >= 'a' && letter <= 'h';
    if (!is_file && (letter < '1' || letter > '8')) return std::nullopt;
    move.origins &= is_file ? file_squares(letter - 'a') : rank_squares(letter - '1');
  }
  return move;
}

bool fits(Move move, const Description& wanted, Bitboard origins, const Position& position) {
  if (!contains(origins, move.from())) return false;
  if (!position.is_castling(move))
    return !wanted.castling && move.to() == wanted.to && move.promotion() == wanted.promotion;
  if (wanted.castling) return (move.to() > move.from()) == (wanted.castling == Wing::kKingside);
  // Castling may be written as a king's move: to its rook, or further than it could step.
  const Square target = castling_targets(move).king;
  return !wanted.promotion &&
         (wanted.to == move.to() || (wanted.to == target && std::abs(target - move.from()) > 1));
}

/// The shortest disambiguation of a move from others by the same kind of piece to that square.
std::string origin_of(Move move, Piece piece, const Position& position) {
  Bitboard rivals = 0;
  for (const Move other :
       legal_moves(position, position.board().pieces(piece) ^ bit(move.from()))) {
    if (other.to() == move.to()) rivals |= bit(other.from());
  }
  std::string name = square_name(move.from());
  if (rivals == 0) return "";
  if ((rivals & file_squares(file_of(move.from()))) == 0) return name.substr(0, 1);
  return (rivals & rank_squares(rank_of(move.from()))) == 0 ? name.substr(1) : name;
}

}  // namespace

std::string ascii_spelling(std::string_view text) {
  // Each entry has an ASCII spelling, and then the characters that stand for it. The letters are
  // Cyrillic and Greek.
  constexpr std::pair<std::string_view, std::string_view> kSpellings[] = {
      {"K", "♔♚"},
      {"Q", "♕♛"},
      {"R", "♖♜"},
      {"B", "♗♝"},
      {"N", "♘♞"},
      {"P", "♙♟"},
      {"O", "\u041E\u043E\u039F\u03BF"},
      {"a", "\u0430"},
      {"c", "\u0441"},
      {"e", "\u0435"},
      {"x", "×\u0445"},
      {"-", "‐‑‒–—−"},
      {"...", "…"},
      {"1/2", "½"},
      {"+", "†"},
      {"#", "‡"},
      {"!", "‼⁇⁈⁉±∓⩲⩱∞≡□⊙⨀○⟳↑→⇆⇄⊕⨁∆Δ⌓"},
      {"", "\uFE0E\uFE0F"}};
  std::string ascii;
  while (!text.empty()) {
    size_t length = 1;
    while (length < text.size() && (text[length] & 0xC0) == 0x80) ++length;
    const std::string_view character = text.substr(0, length);
    const auto* found = std::ranges::find_if(kSpellings, [&](const auto& entry) {
      return length > 1 && (character[0] & 0xC0) == 0xC0 &&
             entry.second.find(character) != std::string_view::npos;
    });
    ascii += found == std::end(kSpellings) ? character : found->first;
    text.remove_prefix(length);
  }
  return ascii;
}

std::string to_san(Move move, const Position& position) {
  const Piece piece = position.board().piece_on(move.from()).value();
  std::string text;
  if (position.is_castling(move)) {
    text = move.to() > move.from() ? "O-O" : "O-O-O";
  } else if (piece == kPawn) {
    if (file_of(move.from()) != file_of(move.to())) text = {square_name(move.from())[0], 'x'};
    text += square_name(move.to());
    if (const auto promotion = move.promotion()) text += {'=', kCapitals[*promotion]};
  } else {
    const bool captures = contains(position.board().occupied(), move.to());
    text = kCapitals[piece] + origin_of(move, piece, position) + (captures ? "x" : "") +
           square_name(move.to());
  }
  const Position next = position.after(move);
  if (next.in_check()) text += legal_moves(next).empty() ? '#' : '+';
  return text;
}

Move parse_san(std::string_view text, const Position& position, const MoveList& moves) {
  std::optional<Description> wanted = describe(text);
  if (!wanted) wanted = describe(ascii_spelling(text));
  if (!wanted) throw Error(fmt::format("\"{}\" is not a move", text));
  const Bitboard origins =
      wanted->origins & (wanted->piece ? position.board().pieces(*wanted->piece) : ~Bitboard{0});
  std::optional<Move> found;
  for (const Move move : moves) {
    if (!fits(move, *wanted, origins, position)) continue;
    if (found) throw Error(fmt::format("{} fits several moves in {}", text, to_fen(position)));
    found = move;
  }
  if (!found) throw Error(fmt::format("{} is illegal in {}", text, to_fen(position)));
  return *found;
}

}  // namespace tabiya::chess
