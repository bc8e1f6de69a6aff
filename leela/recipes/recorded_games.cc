#include "tabiya/leela/recipes/recorded_games.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "tabiya/engine/base/threads.h"
#include "tabiya/leela/loader/inputs.h"
#include "tabiya/leela/records/batch_source.h"
#include "tabiya/leela/records/policy_index.h"
#include "tabiya/leela/records/replay.h"

namespace tabiya::leela {
namespace {

RecordedGame recorded_game(Game& records) {
  RecordedGame game = {replay(records).history};
  // No record follows the last move, and one from before V6 does not say which it was.
  const Record& last = records.back();
  for (const chess::Move move : chess::legal_moves(game.history.current())) {
    if (last.visits == 0 ||
        policy_index(move, mover_of(last), transform_of(last)) != last.played_idx)
      continue;
    game.history.play(move);
    break;
  }
  for (int ply = 0; ply < game.history.plies(); ++ply) {
    if (!records[ply].is_placeholder()) game.plies.push_back(ply);
  }
  return game;
}

}  // namespace

RecordedGames read_recorded_games(std::vector<InputFile> files, int64_t max_games) {
  std::deque<RecordedGame> games;
  GameWalk walk(files_in_window(std::move(files), max_games), {.threads = thread_count()});
  walk.run({.work = [&](StoredGame& stored) -> GameWalk::Finish {
    return [&, game = recorded_game(stored.records)] {
      games.push_back(game);
      if (std::ssize(games) > max_games) games.pop_front();
    };
  }});
  return {std::make_move_iterator(games.begin()), std::make_move_iterator(games.end())};
}

chess::History Decision::history() const {
  chess::History history = game->history;
  history.undo(history.plies() - ply);
  return history;
}

bool Decision::matches() const { return likeliest_move(evaluation) == played(); }

double Decision::loss() const {
  return -std::log(std::max(probability_of(played(), evaluation), 1e-30));
}

std::vector<Decision> decisions_of(const Predictor& net, std::span<const RecordedGame> games,
                                   const std::atomic<bool>* stop) {
  constexpr size_t kBatchSize = 64;
  std::vector<Decision> decisions;
  for (const RecordedGame& game : games) {
    for (const int ply : game.plies) decisions.push_back({&game, ply});
  }
  for (size_t first = 0; first < decisions.size(); first += kBatchSize) {
    if (stop != nullptr && *stop) throw Interrupted();
    const size_t count = std::min(kBatchSize, decisions.size() - first);
    std::vector<chess::History> positions;
    positions.reserve(count);
    for (size_t i = 0; i < count; ++i) positions.push_back(decisions[first + i].history());
    std::vector<Evaluation> evaluations = evaluate(net, positions);
    for (size_t i = 0; i < count; ++i) decisions[first + i].evaluation = std::move(evaluations[i]);
  }
  return decisions;
}

double mean_loss(std::span<const Decision> decisions) {
  double sum = 0;
  for (const Decision& decision : decisions) sum += decision.loss();
  return sum / static_cast<double>(decisions.size());
}

double probability_of(chess::Move move, const Evaluation& evaluation) {
  return std::ranges::find(evaluation.policy, move, &Evaluation::Choice::move)->p;
}

chess::Move likeliest_move(const Evaluation& evaluation) {
  return std::ranges::max(evaluation.policy, {}, &Evaluation::Choice::p).move;
}

}  // namespace tabiya::leela
