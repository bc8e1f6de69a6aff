#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <sstream>

#include "tabiya/app/training/settings.h"
#include "tabiya/chess/error.h"
#include "tabiya/chess/fen.h"
#include "tabiya/chess/moves.h"
#include "tabiya/chess/position.h"
#include "tabiya/chess/uci.h"
#include "tabiya/leela/infer/evaluation.h"
#include "tabiya/leela/util/text.h"

namespace tabiya::app {
namespace {

using leela::Evaluation;

chess::History read_game(const chess::Position& first, const std::vector<std::string>& moves) {
  chess::History game(first);
  try {
    for (const std::string& text : moves) {
      std::istringstream words(text);  // Several moves may come in one pair of quotes.
      for (std::string word; words >> word;) game.play(chess::parse_uci(word, game.current()));
    }
  } catch (const chess::Error& error) {
    throw UsageError(fmt::format("--moves: move {}: {}", game.plies() + 1, error.what()));
  }
  return game;
}

void check_not_over(const chess::Position& position) {
  if (!chess::legal_moves(position).empty()) return;
  throw Error(
      fmt::format("{} is {} in {}; lc0 never asks a net about a finished game",
                  chess::color_name(position.to_move()),
                  position.in_check() ? "checkmated" : "stalemated", chess::to_fen(position)),
      "give an earlier position");
}

std::string table_of(Evaluation evaluation, const chess::Position& position) {
  std::string text = fmt::format("position    {}\nto move     {}\n", chess::to_fen(position),
                                 chess::color_name(position.to_move()));
  if (evaluation.value) {
    const auto [q, d] = *evaluation.value;
    text += fmt::format("value       q {:+.4f}: win {:.1f}%, draw {:.1f}%, loss {:.1f}%\n", q,
                        50 * std::max(1 + q - d, 0.0), 100 * d, 50 * std::max(1 - q - d, 0.0));
  }
  if (evaluation.moves_left)
    text += fmt::format("moves left  {:.1f} plies\n", *evaluation.moves_left);
  if (evaluation.policy.empty()) return text;

  text += fmt::format("\n{:<6}{:>9}{:>10}\n", "move", "policy", "logit");
  std::ranges::stable_sort(evaluation.policy, std::greater(), &Evaluation::Choice::logit);
  for (const auto& [move, logit, p] : evaluation.policy) {
    text += fmt::format("{:<6}{:>8.2f}%{:>10.3f}\n", chess::to_standard_uci(move, position),
                        100 * p, logit);
  }
  return text;
}

Json json_of(const Evaluation& evaluation) {
  Json::array_t policy;
  for (const auto& [move, logit, p] : evaluation.policy) {
    policy.emplace_back(Json{{"move", chess::to_uci(move)}, {"logit", logit}, {"p", p}});
  }
  const auto& value = evaluation.value;
  return {{"q", value ? Json(value->q) : Json()},
          {"d", value ? Json(value->d) : Json()},
          {"moves_left", or_null(evaluation.moves_left)},
          {"policy", policy}};
}

struct ShowPosition : Command {
  Text file{*this, "--net", "NET", "The net to ask", kRequired};
  Value<chess::Position> fen{
      *this,
      "--fen",
      {"FEN", [](const std::string& text) { return chess::parse_fen(leela::decode_text(text)); }},
      "The first position, in quotes (default: the start position)"};
  Flag moves{
      *this, "--moves", "UCI", "Moves played from there, as in e2e4 e7e5", {.count = Count::kList}};
  DeviceFlags devices{*this};

  Report run() override {
    const chess::History game = read_game(fen.value_or(chess::Position::start()), moves.given);
    check_not_over(game.current());
    const Device device = devices.open();
    const leela::Net net = read_net(*file);
    for (const std::string& line : leela::missing_heads(net.model)) {
      warn(*file + ": " + line);
    }
    const Evaluation evaluation =
        leela::evaluate(leela::Predictor(net.model, net.parameters, {.device = device}), {&game, 1})
            .front();
    return {.text = table_of(evaluation, game.current()), .json = json_of(evaluation)};
  }
};

}  // namespace

CommandInfo position_command() {
  return {"position", "Show what a net thinks of a position",
          "tabiya position --net net.pb.gz --moves e2e4 c7c5", create<ShowPosition>};
}

}  // namespace tabiya::app
