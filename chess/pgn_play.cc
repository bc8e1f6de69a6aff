#include "tabiya/chess/pgn_play.h"

#include <fmt/core.h>

#include <charconv>

#include "tabiya/chess/error.h"
#include "tabiya/chess/fen.h"
#include "tabiya/chess/pgn/start.h"
#include "tabiya/chess/pgn/words.h"
#include "tabiya/chess/san.h"

namespace tabiya::chess {
namespace {

/// Checks the written move numbers against the board's.
class Numbering {
 public:
  Numbering(const Position& start, bool has_fen) : first_(start.setup().move_number) {
    if (!has_fen) offset_ = 0;
  }

  std::optional<PgnFault> check(const PgnMove& move, const Position& position) {
    if (!move.number) return std::nullopt;
    const int64_t on_board = position.setup().move_number;
    if (!offset_) offset_ = offset_for(move.number->value - on_board);
    const bool is_black = position.to_move() == kBlack;
    if (move.number->value == on_board + *offset_ && (is_black || !move.number->is_for_black))
      return std::nullopt;
    return PgnFault{"wrong move number", move.line,
                    fmt::format("{}{} {} stands where {}'s move {} is due", move.number->value,
                                move.number->is_for_black ? "..." : ".", move.text,
                                color_name(position.to_move()), on_board + *offset_)};
  }

 private:
  /// After a FEN, programs count from its move number or from 1. A FEN that says 1 may stand for
  /// any later move, except that a start at 2 shows a lost one.
  int64_t offset_for(int64_t written) const {
    return written == 1 - first_ || (first_ == 1 && written != 1) ? written : 0;
  }

  int64_t first_;
  std::optional<int64_t> offset_;
};

/// A move that cannot be played often only shows that the game has another language's letters.
PgnFault unplayable(const PgnGame& game, const PgnMove& move, const Error& error) {
  constexpr pgn::ByteSet kForeign("ACDEFGHIJLMSTUVW");
  const auto is_foreign = [&](const PgnMove& other) { return kForeign(other.text[0]); };
  if (is_foreign(move) || std::ranges::count_if(game.moves, is_foreign) > 1) {
    const std::string& text = std::ranges::find_if(game.moves, is_foreign)->text;
    return {"other notation", move.line,
            fmt::format("{} has a piece letter of German, French or another language; export the "
                        "games with the English ones, K, Q, R, B and N",
                        text)};
  }
  return {"illegal move", move.line, error.what()};
}

std::string board_field(std::string_view fen) { return std::string(fen.substr(0, fen.find(' '))); }

/// Chess.com gives the position that was on the screen, which is usually the last.
bool reaches_current_position(const PgnGame& game, const History& history) {
  const std::string wanted = board_field(game.tags["CurrentPosition"]);
  if (std::ranges::count(wanted, '/') != 7) return true;
  for (int ply = history.plies(); ply >= 0; --ply) {
    if (board_field(to_fen(history.position(ply))) == wanted) return true;
  }
  return false;
}

std::optional<PgnFault> check_end(const PgnGame& game, PlayedPgn& played) {
  if (game.moves.empty()) return std::nullopt;
  const PgnMove& last = game.moves.back();
  const Position& position = played.history.current();
  played.ends_on_the_board = legal_moves(position).empty();
  const bool is_mate = played.ends_on_the_board && position.in_check();
  if (last.claims_mate && !is_mate) {
    return PgnFault{"wrong final position", last.line,
                    fmt::format("{}# is no checkmate in {}", last.text, to_fen(position))};
  }
  if (!reaches_current_position(game, played.history))
    return PgnFault{"wrong final position", last.line, "the moves never reach CurrentPosition"};
  if (played.ends_on_the_board) {
    const std::string_view decided = !is_mate                       ? "1/2-1/2"
                                     : position.to_move() == kBlack ? "1-0"
                                                                    : "0-1";
    if (played.result != "*" && played.result != decided) {
      return PgnFault{"result contradicts the board", last.line,
                      fmt::format("{} is {}, but the result is {}", color_name(position.to_move()),
                                  is_mate ? "checkmated" : "stalemated", played.result)};
    }
    played.result = decided;
  } else if (game.last_word.empty() && played.result != "*") {
    const std::string_view tag = game.tags["PlyCount"];
    size_t plies = 0;
    std::from_chars(tag.begin(), tag.end(), plies);
    if (plies > 0 ? plies != game.moves.size() : game.breaks_off)
      return PgnFault{"cut short", last.line, "no result follows the last move"};
  }
  return std::nullopt;
}

std::string_view standard_result(std::string_view result) {
  for (const std::string_view known : {"1-0", "0-1", "1/2-1/2"}) {
    if (result == known) return known;
  }
  return "*";
}

}  // namespace

std::variant<PlayedPgn, PgnFault> play_pgn(const PgnGame& game, const PgnMoveVisitor& visit) {
  if (!pgn::has_chess_rules(game.tags))
    return PgnFault{"other variant", game.line, std::string(game.tags["Variant"].substr(0, 64))};
  if (game.fault) return *game.fault;
  const std::variant<Position, PgnFault> start = pgn::start_of(game);
  if (const auto* fault = std::get_if<PgnFault>(&start)) return *fault;
  PlayedPgn played = {.history = History(std::get<Position>(start)),
                      .result = standard_result(game.result())};
  played.history.reserve(game.moves.size() + 1);
  played.moves.reserve(game.moves.size());
  Numbering numbering(played.history.current(), !game.tags["FEN"].empty());
  for (const PgnMove& written : game.moves) {
    const Position& position = played.history.current();
    if (std::optional<PgnFault> fault = numbering.check(written, position))
      return *std::move(fault);
    if (written.is_null()) return PgnFault{"null move", written.line};
    const MoveList legal = legal_moves(position);
    try {
      played.moves.push_back(parse_san(written.text, position, legal));
    } catch (const Error& error) {
      return unplayable(game, written, error);
    }
    if (visit) visit(played.history, played.moves.back(), legal);
    played.history.play(played.moves.back());
  }
  if (std::optional<PgnFault> fault = check_end(game, played)) return *std::move(fault);
  return played;
}

}  // namespace tabiya::chess
