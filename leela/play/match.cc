#include "tabiya/leela/play/match.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "tabiya/chess/pgn_writer.h"
#include "tabiya/engine/base/threads.h"
#include "tabiya/leela/play/background.h"
#include "tabiya/leela/play/match_table.h"
#include "tabiya/leela/play/openings.h"

namespace tabiya::leela {
namespace {

using Contestants = std::array<const Contestant*, 2>;

std::vector<const Predictor*> nets_of(const Contestants& contestants) {
  std::vector<const Predictor*> nets;
  for (const Contestant* contestant : contestants) {
    if (contestant->is_net()) nets.push_back(contestant->predictor.get());
  }
  return nets;
}

/// Hands games out to the threads, and scores them in their order, so that neither the score nor
/// the point at which a test ends depends on which thread was faster.
class Match {
 public:
  Match(const Contestants& contestants, const MatchOptions& options)
      : contestants_(contestants),
        options_(options),
        openings_({options.games / 2, options.book, options.opening_plies, options.seed},
                  nets_of(contestants)) {}

  MatchScore play() {
    const auto& [first, second] = contestants_;
    const int64_t threads_each =
        std::max<int64_t>({first->options.threads, second->options.threads, 1});
    const int64_t threads = std::clamp<int64_t>(
        options_.concurrency > 0 ? options_.concurrency : thread_count() / threads_each, 1,
        options_.games);
    const int64_t batched_games =
        options_.time_control
            ? 0
            : std::min<int64_t>({first->max_batched_games(), second->max_batched_games(),
                                 (options_.games + threads - 1) / threads});
    // The pairs that end just before a worker fails are still reported.
    bool is_scoring = false;
    const auto poll = [&] {
      is_scoring = true;
      const bool goes_on = score_finished_pairs();
      is_scoring = false;
      return goes_on;
    };
    try {
      run_in_background(
          static_cast<int>(threads),
          [&](const std::atomic<bool>& stop) { work(static_cast<int>(batched_games), stop); },
          poll);
    } catch (const std::exception&) {
      if (!is_scoring) score_finished_pairs();
      throw;
    }
    return score_;
  }

 private:
  void work(int batched_games, const std::atomic<bool>& stop) {
    MatchTable table(contestants_, batched_games, options_, stop);
    while (!stop) {
      while (table.has_free_seat() && begin_next_game(table)) {
      }
      if (table.is_empty()) return;
      std::vector<MatchTable::Finished> games = table.play_round();
      const std::lock_guard lock(results_mutex_);
      for (MatchTable::Finished& game : games) finished_[game.number] = std::move(game.game);
    }
  }

  bool begin_next_game(MatchTable& table) {
    std::unique_lock lock(schedule_mutex_);
    if (begun_ == options_.games) return false;
    const int64_t number = begun_++;
    if (number % 2 == 0) opening_ = openings_.next();
    const chess::History opening = opening_;
    lock.unlock();
    table.begin_game(number, opening);
    return true;
  }

  /// Returns whether the match should go on.
  bool score_finished_pairs() {
    const auto is_decided = [&] { return options_.sprt && options_.sprt->verdict(score_); };
    std::unique_lock lock(results_mutex_);
    while (!is_decided() && finished_.contains(score_.games()) &&
           finished_.contains(score_.games() + 1)) {
      const std::array pair = {std::move(finished_.extract(score_.games()).mapped()),
                               std::move(finished_.extract(score_.games() + 1).mapped())};
      lock.unlock();
      score_.add_pair(pair[0].first_points(), pair[1].first_points());
      if (options_.on_game) std::ranges::for_each(pair, std::ref(options_.on_game));
      lock.lock();
    }
    const int64_t ended = score_.games() + std::ssize(finished_);
    lock.unlock();
    if (options_.on_progress) options_.on_progress(score_, ended);
    return !is_decided() && !(options_.stop != nullptr && *options_.stop);
  }

  Contestants contestants_;
  const MatchOptions& options_;
  MatchScore score_;

  std::mutex schedule_mutex_;  ///< Guards the next three members.
  Openings openings_;
  chess::History opening_;
  int64_t begun_ = 0;

  std::mutex results_mutex_;
  std::map<int64_t, PlayedGame> finished_;  ///< The games that are not yet scored, by number.
};

}  // namespace

std::string PlayedGame::pgn(int64_t round, const std::array<std::string, 2>& names) const {
  constexpr std::array kResults = {"0-1", "1/2-1/2", "1-0"};
  chess::PgnTags tags = {{{"Event", "tabiya match"},
                          {"Site", "?"},
                          {"Date", "????.??.??"},
                          {"Round", std::to_string(round)},
                          {"White", names[first_is_white ? 0 : 1]},
                          {"Black", names[first_is_white ? 1 : 0]},
                          {"Result", kResults.at(white_points)},
                          {"Ending", std::string(ending)}}};
  if (!forfeit.empty())
    tags.all.emplace_back("Termination", ending == "time" ? "time forfeit" : "rules infraction");
  return chess::pgn_text(tags, moves, start);
}

MatchScore play_match(const Contestant& first, const Contestant& second,
                      const MatchOptions& options) {
  return Match({&first, &second}, options).play();
}

}  // namespace tabiya::leela
