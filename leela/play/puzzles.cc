#include "tabiya/leela/play/puzzles.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <numbers>
#include <utility>

#include "tabiya/chess/moves.h"
#include "tabiya/engine/base/threads.h"
#include "tabiya/leela/play/background.h"
#include "tabiya/leela/play/player.h"
#include "tabiya/leela/play/words.h"

namespace tabiya::leela {
namespace {

enum class Outcome : uint8_t { kUnfinished, kSolved, kFailed, kForfeited };

constexpr int64_t kMaxNamedForfeits = 10;
/// An engine that forfeits this many puzzles in a row is taken to be broken.
constexpr int kMaxForfeitsInARow = 5;

struct Attempt {
  size_t index;
  chess::History game;
};

/// Plays the solver's move and the reply, unless the move ends the attempt.
Outcome judge(const Puzzle& puzzle, chess::History& game, chess::Move move) {
  const chess::Position next = game.current().after(move);
  if (next.in_check() && chess::legal_moves(next).empty()) return Outcome::kSolved;
  if (puzzle.line.empty()) {
    const bool is_best = puzzle.best.empty() || std::ranges::count(puzzle.best, move) > 0;
    return is_best && std::ranges::count(puzzle.avoid, move) == 0 ? Outcome::kSolved
                                                                  : Outcome::kFailed;
  }
  if (move != puzzle.line[game.plies()]) return Outcome::kFailed;
  game.play(move);
  if (game.plies() == std::ssize(puzzle.line)) return Outcome::kSolved;
  game.play(puzzle.line[game.plies()]);
  return Outcome::kUnfinished;
}

class Solving {
 public:
  Solving(const Contestant& solver, std::span<const Puzzle> puzzles, const PuzzleOptions& options)
      : solver_(solver), puzzles_(puzzles), options_(options), outcomes_(puzzles.size()) {}

  std::vector<Outcome> run() {
    const int64_t count = std::max<int64_t>(std::ssize(puzzles_), 1);
    const int64_t threads = std::clamp<int64_t>(
        thread_count() / std::max<int64_t>(solver_.options.threads, 1), 1, count);
    const auto batched_games = static_cast<int>(
        std::min<int64_t>(solver_.max_batched_games(), (count + threads - 1) / threads));
    run_in_background(
        static_cast<int>(threads),
        [&](const std::atomic<bool>& stop) {
          try {
            work(batched_games, stop);
          } catch (const Forfeit& forfeit) {
            give_up(solver_.name + ' ' + forfeit.what());
          } catch (const Error& error) {
            give_up(error.what());
          }
        },
        [&] {
          pass_on_warnings();
          if (options_.on_progress) options_.on_progress(finished_);
          return !has_failed_ && (options_.stop == nullptr || !*options_.stop);
        });
    if (has_failed_ && finished_ == 0) throw Error(failure_);
    if (has_failed_ && options_.on_warning) options_.on_warning(failure_);
    return std::move(outcomes_);
  }

 private:
  void work(int batched_games, const std::atomic<bool>& stop) {
    const std::unique_ptr<Player> player =
        make_player(solver_, batched_games, options_.move_timeout, stop);
    std::vector<std::optional<Attempt>> seats(std::max(batched_games, 1));
    const RandomKey key = RandomKey(options_.seed).split("puzzles");
    // These count only once the engine has shown that it still works.
    std::vector<size_t> forfeited;
    const auto count_forfeits = [&] {
      for (const size_t index : std::exchange(forfeited, {})) finish(index, Outcome::kForfeited);
    };
    while (!stop) {
      std::vector<Turn> turns;
      for (int seat = 0; seat < std::ssize(seats); ++seat) {
        std::optional<Attempt>& attempt = seats[seat];
        if (!attempt) {
          attempt = next_attempt();
          if (attempt) begin(*player, seat, attempt->game);
        }
        if (attempt) turns.push_back({&attempt->game, seat, key.split(attempt->index)});
      }
      if (turns.empty()) return count_forfeits();
      try {
        player->choose_moves(turns);
      } catch (const Forfeit& forfeit) {
        forfeited.push_back(std::exchange(seats.front(), std::nullopt)->index);
        if (std::ssize(forfeited) == kMaxForfeitsInARow) throw;
        warn_of(forfeit, puzzles_[forfeited.back()]);
        continue;
      }
      if (stop) return;
      count_forfeits();
      for (const Turn& turn : turns) {
        auto& [index, game] = *seats[turn.seat];
        const Outcome outcome = judge(puzzles_[index], game, turn.move);
        if (outcome == Outcome::kUnfinished) continue;
        finish(index, outcome);
        seats[turn.seat].reset();
      }
    }
  }

  /// An engine that has died since its last move is started again, at no puzzle's cost.
  static void begin(Player& player, int seat, const chess::History& game) {
    try {
      player.begin_game(seat, game);
    } catch (const Forfeit&) {
      player.begin_game(seat, game);
    }
  }

  void finish(size_t index, Outcome outcome) {
    outcomes_[index] = outcome;
    ++finished_;
  }

  void warn_of(const Forfeit& forfeit, const Puzzle& puzzle) {
    const std::lock_guard lock(mutex_);
    if (++forfeits_ > kMaxNamedForfeits) return;
    warnings_.push_back("puzzle " + puzzle.id + ": " + solver_.name + ' ' + forfeit.what());
  }

  void give_up(const std::string& failure) {
    const std::lock_guard lock(mutex_);
    if (!has_failed_.exchange(true)) failure_ = failure;
  }

  void pass_on_warnings() {
    std::unique_lock lock(mutex_);
    const std::vector<std::string> lines = std::exchange(warnings_, {});
    lock.unlock();
    if (options_.on_warning) std::ranges::for_each(lines, std::ref(options_.on_warning));
  }

  std::optional<Attempt> next_attempt() {
    const size_t index = begun_++;
    if (index >= puzzles_.size()) return std::nullopt;
    const Puzzle& puzzle = puzzles_[index];
    Attempt attempt = {index, chess::History(puzzle.start)};
    if (!puzzle.line.empty()) attempt.game.play(puzzle.line.front());
    return attempt;
  }

  const Contestant& solver_;
  std::span<const Puzzle> puzzles_;
  const PuzzleOptions& options_;
  std::vector<Outcome> outcomes_;
  std::atomic<size_t> begun_ = 0;
  std::atomic<int64_t> finished_ = 0;
  std::atomic<bool> has_failed_ = false;

  std::mutex mutex_;  ///< Guards what follows.
  int64_t forfeits_ = 0;
  std::vector<std::string> warnings_;
  std::string failure_;
};

}  // namespace

void PuzzleScore::add(std::optional<int> rating, bool is_solved) {
  const auto add_to = [&](Count& count) {
    ++count.puzzles;
    count.solved += is_solved ? 1 : 0;
  };
  add_to(all_);
  if (rating) add_to(by_rating_[*rating]);
}

std::optional<PuzzleScore::Rating> PuzzleScore::rating() const {
  if (by_rating_.empty()) return std::nullopt;
  constexpr double kEloPerLogit = 400 / std::numbers::ln10;
  /// Sums term(chance to solve, puzzles, solved) over the puzzles' ratings.
  const auto sum_at = [&](double rating, const auto& term) {
    double sum = 0;
    for (const auto& [difficulty, count] : by_rating_) {
      sum += term(1 / (1 + std::exp((difficulty - rating) / kEloPerLogit)),
                  static_cast<double>(count.puzzles), static_cast<double>(count.solved));
    }
    return sum;
  };
  const double rated = sum_at(0, [](double, double puzzles, double) { return puzzles; });
  const double solved =
      std::clamp(sum_at(0, [](double, double, double count) { return count; }), 0.5, rated - 0.5);
  const auto rating_for = [&](double target) {
    double low = -5'000;
    double high = 15'000;
    while (high - low > 0.01) {
      const double middle = (low + high) / 2;
      const double expected = sum_at(middle, [](double p, double n, double) { return n * p; });
      (expected < target ? low : high) = middle;
    }
    return low;
  };
  const double rating = rating_for(solved);

  // A net does not follow Elo's curve: it fails more easy puzzles and solves more hard ones. So the
  // interval uses the squared errors that were seen, where they are larger than the curve's own.
  const double slope = sum_at(rating, [](double p, double n, double) { return n * p * (1 - p); });
  const double squares = sum_at(rating, [](double p, double n, double count) {
    return count * (1 - p) * (1 - p) + (n - count) * p * p;
  });
  const double margin = 1.96 * kEloPerLogit * std::sqrt(std::max(squares, slope)) / slope;
  return Rating{rating, rating - margin, rating + margin};
}

PuzzleResults solve_puzzles(const Contestant& solver, std::span<const Puzzle> puzzles,
                            const PuzzleOptions& options) {
  const std::vector<Outcome> outcomes = Solving(solver, puzzles, options).run();
  PuzzleResults results;
  for (size_t i = 0; i < puzzles.size(); ++i) {
    if (outcomes[i] == Outcome::kUnfinished) continue;
    const bool is_solved = outcomes[i] == Outcome::kSolved;
    results.score.add(puzzles[i].rating, is_solved);
    for (const std::string_view theme : words_of(puzzles[i].themes))
      results.themes[std::string(theme)].add(puzzles[i].rating, is_solved);
    if (!is_solved) results.failed.push_back(i);
    if (outcomes[i] == Outcome::kForfeited) ++results.forfeits;
  }
  return results;
}

}  // namespace tabiya::leela
