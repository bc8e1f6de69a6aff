#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tabiya/leela/play/contestant.h"
#include "tabiya/leela/play/puzzle_file.h"

namespace tabiya::leela {

/// The results of a set of puzzles.
class PuzzleScore {
 public:
  struct Rating {
    double value = 0;
    double low = 0;  ///< The ends of the 95% confidence interval.
    double high = 0;
  };

  void add(std::optional<int> rating, bool is_solved);

  int64_t puzzles() const { return all_.puzzles; }
  int64_t solved() const { return all_.solved; }
  /// The rating at which Elo's formula expects as many of the rated puzzles to be solved as were.
  /// Solving all or none counts as half a puzzle less or more. It is absent if none has a rating.
  std::optional<Rating> rating() const;

 private:
  struct Count {
    int64_t puzzles = 0;
    int64_t solved = 0;
  };

  Count all_;
  std::map<int, Count> by_rating_;
};

struct PuzzleResults {
  PuzzleScore score;
  std::map<std::string, PuzzleScore> themes;
  std::vector<size_t> failed;  ///< The indices of the puzzles that were not solved, in order.
  int64_t forfeits = 0;        ///< Those of them that an outside engine lost by a Forfeit.
};

struct PuzzleOptions {
  uint64_t seed = 42;
  double move_timeout = 60;                 ///< The seconds that an outside engine may take.
  const std::atomic<bool>* stop = nullptr;  ///< Once it is true, only the finished puzzles count.
  /// Called on the caller's thread several times a second, with the number of finished puzzles.
  std::function<void(int64_t)> on_progress;
  /// Called on the caller's thread for the first forfeits, and if the solver fails for good.
  std::function<void(const std::string&)> on_warning;
};

/// A puzzle is solved if the solver finds each of its moves, or mates instead. It runs on
/// thread_count() threads. An outside engine that crashes, hangs or plays an illegal move fails
/// that puzzle, and is started again. If it cannot go on, the finished puzzles count, and with none
/// it is an Error.
PuzzleResults solve_puzzles(const Contestant& solver, std::span<const Puzzle> puzzles,
                            const PuzzleOptions& options = {});

}  // namespace tabiya::leela
