#pragma once

// Reads the games of a PGN stream as text. It plays no move, so it reads every variant alike.
// pgn_play.h checks a game against the board.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tabiya::chess {

inline constexpr size_t kMaxPgnPlies = 10'000;
inline constexpr int kMaxPgnNesting = 256;
inline constexpr size_t kMaxPgnTags = 256;
inline constexpr size_t kMaxPgnGameBytes = 8 << 20;

struct PgnTags {
  std::vector<std::pair<std::string, std::string>> all;

  /// Returns the value of the tag, whose name may have any letter case, or an empty one.
  std::string_view operator[](std::string_view name) const;
};

/// An engine's evaluation in a comment.
struct PgnEval {
  float number = 0;  ///< Pawns, or the moves to mate.
  bool is_mate = false;
  /// If set, it is the score of the search that chose the move, from the mover's side. Otherwise it
  /// evaluates the position after the move, from White's side.
  bool is_from_mover = false;
};

/// A move number, as it is written.
struct PgnNumber {
  int value = 0;
  bool is_for_black = false;  ///< It has an ellipsis, as in "12...".
};

struct PgnMove {
  std::string text;
  int64_t line = 0;
  std::optional<PgnEval> eval;
  std::optional<PgnNumber> number;
  bool claims_mate = false;  ///< A # follows it.

  bool is_null() const;
};

/// Why a game is left out.
struct PgnFault {
  std::string reason;  ///< Equal for all games with this fault, so that they can be counted.
  int64_t line = 0;
  std::string particulars;
};

struct PgnGame {
  int64_t number = 0;  ///< Counted from 1, like lines.
  int64_t line = 0;
  PgnTags tags;
  std::vector<PgnMove> moves;  ///< The main line.
  std::string last_word;       ///< 1-0, 0-1, 1/2-1/2 or *, or empty if the moves end without one.
  /// The short comments after the last move and after the result, which may say how it ended.
  std::string last_comment;
  std::optional<double> first_clock;  ///< The seconds of the main line's first [%clk ...].
  std::string_view eval_doubt;        ///< Why some evaluations were left out, if any were.
  /// There is no `last_word`, and the text shows that more should follow.
  bool breaks_off = false;
  std::optional<PgnFault> fault;

  /// 1-0, 0-1, 1/2-1/2 or *: the Result tag, or `last_word` if the tag is missing or *.
  std::string_view result() const;
  /// Keeps only the first fault, since later ones may follow from it.
  void note(PgnFault found) {
    if (!fault) fault = std::move(found);
  }
};

/// Returns the next piece of a stream of UTF-8 text, which need last only until the next call, and
/// an empty piece at the end.
using PgnSource = std::function<std::string_view()>;

/// Reads a stream on one thread. A fault, even a comment or a variation that is never closed, costs
/// only its own game.
class PgnReader {
 public:
  explicit PgnReader(PgnSource source);
  ~PgnReader();

  /// Returns the next game, or nothing at the end.
  std::optional<PgnGame> next();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tabiya::chess
