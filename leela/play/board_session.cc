#include "tabiya/leela/play/board_session.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <ctime>
#include <random>
#include <utility>

#include "tabiya/chess/ending.h"
#include "tabiya/chess/error.h"
#include "tabiya/chess/fen.h"
#include "tabiya/chess/moves.h"
#include "tabiya/chess/pgn_writer.h"
#include "tabiya/chess/uci.h"
#include "tabiya/leela/play/board_view.h"
#include "tabiya/leela/play/move_text.h"

namespace tabiya::leela {
namespace {

using nlohmann::json;

void check_length(const chess::History& game) {
  if (game.plies() <= BoardSession::kMaxPlies) return;
  throw chess::Error(fmt::format("a game may have at most {} plies", BoardSession::kMaxPlies));
}

chess::History game_of(const json& request) {
  const std::string fen = request.value("fen", "");
  chess::History game(fen.empty() ? chess::Position::start() : chess::parse_fen(fen));
  for (const std::string& move : request.value("moves", std::vector<std::string>())) {
    game.play(chess::parse_uci(move, game.current()));
    check_length(game);
  }
  return game;
}

json moves_of(const chess::History& game) {
  json moves = json::array();
  for (int ply = 0; ply < game.plies(); ++ply) {
    const chess::Position& position = game.position(ply);
    json& move = moves.emplace_back(move_view(game.move(ply), position));
    move["number"] = position.setup().move_number;
    move["side"] = chess::color_name(position.to_move());
  }
  return moves;
}

}  // namespace

BoardSession::BoardSession(const Net& net, std::string name, const EngineOptions& options,
                           const std::atomic<bool>* stop)
    : name_(std::move(name)),
      options_(options),
      stop_(stop),
      predictor_(predictor_for(net, options)),
      engine_(predictor_, options),
      key_(options.seed != 0 ? options.seed : std::random_device()()) {
  options_.human_level = net.human_level.value_or(HumanLevel());
}

json BoardSession::answer(const json& request) {
  chess::History game = game_of(request);
  chess::History shown = game;
  shown.undo(game.plies() - std::clamp(request.value("ply", game.plies()), 0, game.plies()));
  if (request.contains("move") || request.contains("reply")) {
    if (chess::ending_of(shown)) throw chess::Error("the game is over");
    if (request.contains("move")) {
      const int before = shown.plies();
      play_move_text(shown, request["move"].get<std::string>());
      if (shown.plies() != before + 1) throw chess::Error("type one move, such as Nf3 or g1f3");
    } else {
      shown.play(reply(shown, request["reply"].get<int64_t>()));
    }
    check_length(shown);
    game = shown;
  }

  json answer = {{"fen", chess::to_fen(game.position(0))},
                 {"moves", moves_of(game)},
                 {"ply", shown.plies()},
                 {"position", position_view(shown)},
                 {"legal", json::array()}};
  std::string result = "*";
  if (const auto ending = chess::ending_of(game)) {
    const bool white_has_lost = game.current().to_move() == chess::kWhite;
    result = !ending->is_mate ? "1/2-1/2" : white_has_lost ? "0-1" : "1-0";
    answer["ending"] = {{"cause", ending->cause}, {"result", result}};
  }
  answer["pgn"] = pgn_of(game, result, request.value("net_plays", ""));
  if (chess::ending_of(shown)) return answer;
  for (const chess::Move move : chess::legal_moves(shown.current()))
    answer["legal"].push_back(move_view(move, shown.current()));
  answer["evaluation"] = evaluation_view(*predictor_, shown);
  return answer;
}

chess::Move BoardSession::reply(const chess::History& game, int64_t nodes) {
  if (nodes < 0 || nodes > kMaxNodes)
    throw chess::Error(fmt::format("a search may have at most {} nodes", kMaxNodes));
  const std::lock_guard lock(engine_mutex_);
  options_.is_human = nodes == 0;
  engine_.set_options(options_);
  // A tree that was kept would make a short search as strong as the longer one before it.
  engine_.new_game();
  engine_.set_key(key_.split(replies_++));
  const SearchLimits limits = {.nodes = std::max<int64_t>(nodes, 1), .seconds = kMaxSearchSeconds};
  return engine_.search(game, limits, SearchControl(/*ponders=*/false, stop_)).played_move().move;
}

std::string BoardSession::pgn_of(const chess::History& game, const std::string& result,
                                 const std::string& net_plays) const {
  std::vector<chess::Move> moves(game.plies());
  for (int ply = 0; ply < game.plies(); ++ply) moves[ply] = game.move(ply);
  const std::time_t now = std::time(nullptr);
  std::tm today{};
  localtime_r(&now, &today);
  return chess::pgn_text({{{"Event", "Casual game"},
                           {"Site", "tabiya"},
                           {"Date", fmt::format("{:%Y.%m.%d}", today)},
                           {"Round", "-"},
                           {"White", net_plays == "White" ? name_ : "Player"},
                           {"Black", net_plays == "Black" ? name_ : "Player"},
                           {"Result", result}}},
                         moves, game.position(0));
}

}  // namespace tabiya::leela
