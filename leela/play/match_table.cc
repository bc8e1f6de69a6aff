#include "tabiya/leela/play/match_table.h"

#include <algorithm>

#include "tabiya/chess/ending.h"
#include "tabiya/leela/util/stopwatch.h"

namespace tabiya::leela {

size_t MatchTable::Game::side_to_move() const {
  return (history.current().to_move() == chess::kWhite) == record.first_is_white ? 0 : 1;
}

void MatchTable::Game::check_ending() {
  if (history.plies() >= kMaxGamePlies) record.ending = "length";
  const std::optional<chess::Ending> ending = chess::ending_of(history);
  if (ending) record.ending = ending->cause;
  if (ending && ending->is_mate)
    record.white_points = history.current().to_move() == chess::kWhite ? 0 : 2;
}

MatchTable::MatchTable(std::array<const Contestant*, 2> contestants, int batched_games,
                       const MatchOptions& options, const std::atomic<bool>& stop)
    : contestants_(contestants),
      options_(options),
      stop_(stop),
      seats_(std::max(batched_games, 1)) {
  for (const size_t side : {0, 1})
    players_[side] = make_player(*contestants[side], batched_games, options.move_timeout, stop);
}

bool MatchTable::has_free_seat() const {
  return !std::ranges::all_of(seats_, &std::optional<Game>::has_value);
}

bool MatchTable::is_empty() const {
  return std::ranges::none_of(seats_, &std::optional<Game>::has_value);
}

void MatchTable::begin_game(int64_t number, const chess::History& opening) {
  const auto seat = std::ranges::find_if_not(seats_, &std::optional<Game>::has_value);
  Game& game = seat->emplace(
      Game{.number = number,
           .history = opening,
           .record = {.first_is_white = number % 2 == 0, .start = opening.position(0)}});
  if (const auto& control = options_.time_control)
    game.clocks = {control->first_clock(), control->first_clock()};
  game.check_ending();
  for (size_t side = 0; side < 2 && !game.is_over(); ++side) {
    try {
      players_[side]->begin_game(static_cast<int>(seat - seats_.begin()), opening);
    } catch (const Forfeit& reason) {
      forfeit(game, side, reason);
    }
  }
}

std::vector<MatchTable::Finished> MatchTable::play_round() {
  for (const size_t side : {0, 1}) move(side);
  std::vector<Finished> finished;
  for (std::optional<Game>& game : seats_) {
    if (!game || !game->is_over()) continue;
    for (int ply = 0; ply < game->history.plies(); ++ply)
      game->record.moves.push_back(game->history.move(ply));
    finished.push_back({game->number, std::move(game->record)});
    game.reset();
  }
  return finished;
}

void MatchTable::move(size_t side) {
  const RandomKey key = RandomKey(options_.seed).split("games");
  std::vector<Turn> turns;
  for (int seat = 0; seat < std::ssize(seats_); ++seat) {
    const std::optional<Game>& game = seats_[seat];
    if (game && !game->is_over() && game->side_to_move() == side)
      turns.push_back({&game->history, seat, key.split(game->number), game->clocks});
  }
  if (turns.empty() || stop_) return;
  const Stopwatch watch;
  try {
    players_[side]->choose_moves(turns);
  } catch (const Forfeit& reason) {
    return forfeit(*seats_[turns.front().seat], side, reason);
  }
  const double seconds = watch.elapsed().count();
  if (stop_) return;
  for (const Turn& turn : turns) {
    Game& game = *seats_[turn.seat];
    const chess::Color mover = game.history.current().to_move();
    if (game.clocks && !options_.time_control->charge((*game.clocks)[mover], seconds)) {
      forfeit(game, side, Forfeit("time", "ran out of time"));
      continue;
    }
    game.history.play(turn.move);
    game.check_ending();
  }
}

void MatchTable::forfeit(Game& game, size_t side, const Forfeit& reason) const {
  const bool is_white = (side == 0) == game.record.first_is_white;
  game.record.white_points = is_white ? 0 : 2;
  game.record.ending = reason.ending;
  game.record.forfeit = contestants_[side]->name + ' ' + reason.what();
}

}  // namespace tabiya::leela
