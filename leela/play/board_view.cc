#include "tabiya/leela/play/board_view.h"

#include <algorithm>
#include <functional>

#include "tabiya/chess/fen.h"
#include "tabiya/chess/san.h"
#include "tabiya/chess/uci.h"
#include "tabiya/engine/base/threads.h"
#include "tabiya/leela/infer/evaluation.h"

namespace tabiya::leela {

using nlohmann::json;

json move_view(chess::Move move, const chess::Position& position) {
  const std::string uci = chess::to_standard_uci(move, position);
  json view = {{"uci", uci},
               {"san", chess::to_san(move, position)},
               {"from", uci.substr(0, 2)},
               {"to", uci.substr(2, 2)}};
  if (move.promotion()) view["promotion"] = uci.substr(4);
  if (position.is_castling(move)) view["rook"] = chess::square_name(move.to());
  return view;
}

json position_view(const chess::History& game) {
  const chess::Position& position = game.current();
  json view = {{"fen", chess::to_fen(position)},
               {"to_move", chess::color_name(position.to_move())}};
  if (const int ply = game.plies() - 1; ply >= 0)
    view["last"] = move_view(game.move(ply), game.position(ply));
  if (position.in_check())
    view["check"] = chess::square_name(position.board().king(position.to_move()));
  return view;
}

json evaluation_view(const Predictor& predictor, const chess::History& game) {
  constexpr size_t kMaxMoves = 5;
  const SingleThreaded alone;
  Evaluation evaluation = evaluate(predictor, {&game, 1}).front();
  std::ranges::stable_sort(evaluation.policy, std::greater(), &Evaluation::Choice::logit);
  json view = {{"policy", json::array()}};
  for (const Evaluation::Choice& choice : evaluation.policy) {
    if (view["policy"].size() == kMaxMoves) break;
    view["policy"].emplace_back(move_view(choice.move, game.current()))["p"] = choice.p;
  }
  if (evaluation.value) {
    const auto [q, d] = *evaluation.value;
    const double for_white = game.current().to_move() == chess::kWhite ? q : -q;
    view["wdl"] = {std::max(1 + for_white - d, 0.0) / 2, d, std::max(1 - for_white - d, 0.0) / 2};
  }
  return view;
}

}  // namespace tabiya::leela
