#include "tabiya/leela/play/player.h"

#include <algorithm>
#include <deque>

#include "tabiya/chess/ending.h"
#include "tabiya/leela/play/human.h"
#include "tabiya/leela/search/batched_search.h"

namespace tabiya::leela {
namespace {

/// Plays the move after which the value head likes the position best.
class ValuePlayer : public Player {
 public:
  explicit ValuePlayer(const Contestant& net)
      : batch_(*net.predictor, BatchedSearch::games_at_once(net.options.device)) {}

  void begin_game(int /*seat*/, const chess::History& /*opening*/) override {}

  void choose_moves(std::span<Turn> turns) override {
    constexpr float kMate = 2;
    std::vector<std::vector<Option>> options(turns.size());
    for (size_t i = 0; i < turns.size(); ++i) {
      chess::History game = *turns[i].game;
      const chess::MoveList moves = chess::legal_moves(game.current());
      options[i].reserve(moves.size());
      for (const chess::Move move : moves) {
        game.play(move);
        const std::optional<chess::Ending> ending = chess::ending_of(game);
        options[i].push_back({move, ending && ending->is_mate ? kMate : 0});
        if (!ending) {
          batch_.add(game, chess::legal_moves(game.current()), HistoryFill::kFenOnly);
          waiting_.push_back(&options[i].back());
        }
        if (batch_.size() == batch_.max_size()) evaluate();
        game.undo();
      }
    }
    evaluate();
    for (size_t i = 0; i < turns.size(); ++i)
      turns[i].move = std::ranges::max(options[i], {}, &Option::value).move;
  }

 private:
  struct Option {
    chess::Move move;
    float value;
  };

  void evaluate() {
    if (waiting_.empty()) return;
    batch_.run();
    NodeEvaluation evaluation;
    for (size_t i = 0; i < waiting_.size(); ++i) {
      batch_.read(static_cast<int>(i), /*policy_temperature=*/1, evaluation);
      waiting_[i]->value = -evaluation.value.q;
    }
    batch_.clear();
    waiting_.clear();
  }

  LeafBatch batch_;
  std::vector<Option*> waiting_;  ///< In the order of the batch.
};

class BatchedPlayer : public Player {
 public:
  BatchedPlayer(const Contestant& net, int seats, const std::atomic<bool>& stop)
      : options_(net.options), runner_(*net.predictor, seats), stop_(stop) {
    for (int seat = 0; seat < seats; ++seat)
      searches_.emplace_back(net.options.search, (net.options.hash_mib << 20) / seats);
  }

  void begin_game(int seat, const chess::History& /*opening*/) override { searches_[seat].clear(); }

  void choose_moves(std::span<Turn> turns) override {
    std::vector<Search*> started;
    for (const Turn& turn : turns) {
      started.push_back(&searches_[turn.seat]);
      int64_t nodes = options_.nodes;
      if (options_.is_human) {
        const HumanSearch human = human_search(options_, turn.game->current());
        started.back()->set_options(human.options);
        nodes = human.nodes;
      }
      started.back()->start(*turn.game, {.nodes = nodes,
                                         .reuses_tree = !options_.is_human,
                                         .key = turn.key.split(turn.game->plies())});
    }
    if (!runner_.run(started, {.stop = &stop_})) return;
    for (Turn& turn : turns) turn.move = searches_[turn.seat].result(0).played_move().move;
  }

 private:
  const EngineOptions& options_;
  std::deque<Search> searches_;
  BatchedSearch runner_;
  const std::atomic<bool>& stop_;
};

class EnginePlayer : public Player {
 public:
  EnginePlayer(const Contestant& net, const std::atomic<bool>& stop)
      : engine_(net.predictor, with_a_thread(net.options)),
        nodes_(net.options.nodes),
        stop_(stop) {}

  void begin_game(int /*seat*/, const chess::History& /*opening*/) override { engine_.new_game(); }

  void choose_moves(std::span<Turn> turns) override {
    Turn& turn = turns.front();
    SearchLimits limits;
    if (nodes_ > 0) limits.nodes = nodes_;
    if (turn.clocks) limits.clock = (*turn.clocks)[turn.game->current().to_move()];
    engine_.set_key(turn.key);
    const SearchControl control(/*ponders=*/false, &stop_);
    turn.move = engine_.search(*turn.game, limits, control).played_move().move;
  }

 private:
  /// Other games run beside this one, so the default is not all cores.
  static EngineOptions with_a_thread(EngineOptions options) {
    options.threads = std::max<int64_t>(options.threads, 1);
    return options;
  }

  Engine engine_;
  int64_t nodes_;
  const std::atomic<bool>& stop_;
};

}  // namespace

std::unique_ptr<Player> make_player(const Contestant& contestant, int batched_games,
                                    double move_timeout, const std::atomic<bool>& stop) {
  if (!contestant.is_net()) return outside_player(contestant, move_timeout, stop);
  if (contestant.by_value) return std::make_unique<ValuePlayer>(contestant);
  if (batched_games > 0) return std::make_unique<BatchedPlayer>(contestant, batched_games, stop);
  return std::make_unique<EnginePlayer>(contestant, stop);
}

}  // namespace tabiya::leela
