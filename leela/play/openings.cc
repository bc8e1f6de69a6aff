#include "tabiya/leela/play/openings.h"

#include <algorithm>
#include <utility>

#include "tabiya/chess/ending.h"
#include "tabiya/chess/moves.h"
#include "tabiya/engine/base/threads.h"
#include "tabiya/leela/infer/evaluation.h"

namespace tabiya::leela {

Openings::Openings(const Options& options, std::vector<const Predictor*> nets)
    : options_(options),
      nets_(std::move(nets)),
      draws_(RandomKey(options.seed).split("openings")) {}

chess::History Openings::next() {
  if (ready_.empty()) draw_more();
  chess::History game = std::move(ready_.front());
  ready_.pop_front();
  return game;
}

void Openings::draw_more() {
  constexpr int64_t kOpeningsAtOnce = 256;
  const SingleThreaded single;  // The other cores may be playing timed games.
  const std::span<const Opening> book = options_.book;
  std::vector<chess::History*> growing;
  for (int64_t left = std::clamp<int64_t>(options_.count - drawn_, 1, kOpeningsAtOnce); left > 0;
       --left, ++drawn_) {
    ready_.push_back(book.empty() ? chess::History() : book[drawn_ % book.size()].game());
    growing.push_back(&ready_.back());
  }
  while (true) {
    std::erase_if(growing, [&](const chess::History* game) { return is_complete(*game); });
    if (growing.empty()) return;
    extend(growing);
  }
}

bool Openings::is_complete(const chess::History& game) {
  if (chess::ending_of(game)) return true;
  if (options_.book.empty() && game.plies() < options_.plies) return false;
  const chess::Setup& setup = game.current().setup();
  const RandomKey position(game.current().hash());
  return seen_.insert(position.split(setup.rule50).split(setup.move_number).bits()).second;
}

void Openings::extend(const std::vector<chess::History*>& games) {
  std::vector<chess::History> copies;
  copies.reserve(games.size());
  for (const chess::History* game : games) copies.push_back(*game);
  std::vector<std::vector<Evaluation>> by_net;
  by_net.reserve(nets_.size());
  for (const Predictor* net : nets_) by_net.push_back(evaluate(*net, copies));

  for (size_t i = 0; i < games.size(); ++i) {
    if (nets_.empty()) {
      const chess::MoveList moves = chess::legal_moves(games[i]->current());
      games[i]->play(moves[static_cast<int>(draws_.below(moves.size()))]);
      continue;
    }
    const std::vector<Evaluation::Choice>& choices = by_net.front()[i].policy;
    double left = static_cast<double>(nets_.size()) * draws_.uniform();
    size_t chosen = 0;
    for (; chosen + 1 < choices.size(); ++chosen) {
      for (const std::vector<Evaluation>& net : by_net) left -= net[i].policy[chosen].p;
      if (left < 0) break;
    }
    games[i]->play(choices[chosen].move);
  }
}

}  // namespace tabiya::leela
