#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tabiya/chess/position.h"
#include "tabiya/chess/table_verification.h"

namespace tabiya::chess {

/// Syzygy endgame tables, read by Fathom. Any thread may probe, one at a time. Probes take the
/// 50-move count as 0, and give nothing if a table is missing or the position is not covered.
class Syzygy {
 public:
  struct Win {
    Move move;
    int distance = 0;  ///< Plies to the capture, pawn move or mate; over 100 if that is too late.
  };
  struct Distances {
    int plies = 0;  ///< DTZ, without a sign.
    std::vector<Win> wins;
  };
  struct Outcome {
    Move move;
    int result = 0;    ///< As result() gives it, for the side that plays the move.
    int distance = 0;  ///< Plies to the capture, pawn move or mate.
  };

  /// `folders` are separated by colons or commas. Null if they have no table. Throws an Error if a
  /// table is damaged, or if tables of other folders are open: Fathom holds one list.
  static std::shared_ptr<const Syzygy> open(const std::string& folders,
                                            const TableVerification& verification = {});
  static std::vector<std::string> empty_folders(const std::string& folders);

  /// Whether there is any table for distances().
  bool has_distances() const;
  /// The number of pieces in the largest table, kings included.
  int max_pieces() const { return max_pieces_; }
  /// Whether the position has at most max_pieces() pieces, and no castling right.
  bool covers(const Position& position) const;

  /// The result for the side to move: 2 is a win, 1 a win that the 50-move rule spoils, 0 a draw,
  /// and -1 and -2 are the matching losses.
  std::optional<int> result(const Position& position) const;
  /// This probe needs the tables of all positions one move away.
  std::optional<Distances> distances(const Position& position) const;
  /// The outcome of each legal move. Unlike the other probes, this one heeds the 50-move count. It
  /// is empty if distances() would give nothing.
  std::vector<Outcome> outcomes(const Position& position) const;

 private:
  Syzygy(std::vector<std::string> folders, int max_pieces)
      : folders_(std::move(folders)), max_pieces_(max_pieces) {}

  std::vector<std::string> folders_;
  int max_pieces_;
};

}  // namespace tabiya::chess
