#include "tabiya/chess/uci.h"

#include <fmt/core.h>

#include "tabiya/chess/error.h"
#include "tabiya/chess/fen.h"
#include "tabiya/chess/moves.h"

namespace tabiya::chess {
namespace {

std::optional<Move> read_move(std::string_view text) {
  if (text.size() != 4 && text.size() != 5) return std::nullopt;
  const auto from = parse_square(text.substr(0, 2));
  const auto to = parse_square(text.substr(2, 2));
  if (!from || !to) return std::nullopt;
  if (text.size() == 4) return Move(*from, *to);
  const size_t piece = std::string_view("nbrqNBRQ").find(text[4]);
  if (piece == std::string_view::npos) return std::nullopt;
  return Move(*from, *to, static_cast<Piece>(kKnight + piece % 4));
}

/// The castling of ordinary chess as the king's move. Any other move stays as it is.
Move in_standard_form(Move move, const Position& position) {
  const bool ordinary = position.is_castling(move) && file_of(move.from()) == 4 &&
                        (file_of(move.to()) == 0 || file_of(move.to()) == 7);
  return ordinary ? Move(move.from(), castling_targets(move).king) : move;
}

std::string fix_for(Move given, const Position& position, const MoveList& moves) {
  if (moves.empty()) {
    return fmt::format("leave it out: the game has ended in {}",
                       position.in_check() ? "checkmate" : "stalemate");
  }
  std::string choices;
  for (const Move move : moves) {
    if (move.from() == given.from()) choices += " " + to_standard_uci(move, position);
  }
  const std::string origin = square_name(given.from());
  if (!choices.empty()) return fmt::format("the moves from {} are{}", origin, choices);
  return fmt::format("move another piece: {} is to move{}, and has no move from {}",
                     color_name(position.to_move()), position.in_check() ? ", in check" : "",
                     origin);
}

}  // namespace

std::string to_uci(Move move) {
  std::string text = square_name(move.from()) + square_name(move.to());
  if (const auto piece = move.promotion()) text += kPieceLetters[*piece];
  return text;
}

std::string to_standard_uci(Move move, const Position& position) {
  return to_uci(in_standard_form(move, position));
}

Move parse_uci(std::string_view text, const Position& position) {
  const std::optional<Move> given = read_move(text);
  if (!given) {
    throw Error(fmt::format("\"{}\" is not a move in UCI notation", text),
                "write its two squares, as in g1f3, e1g1 for castling or e7e8q for a promotion");
  }
  const MoveList moves = legal_moves(position);
  for (const Move move : moves) {
    if (move == *given || in_standard_form(move, position) == *given) return move;
  }
  throw Error(fmt::format("{} is illegal in {}", text, to_fen(position)),
              fix_for(*given, position, moves));
}

}  // namespace tabiya::chess
