#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "tabiya/app/cli/signals.h"
#include "tabiya/app/play/engine_flags.h"
#include "tabiya/chess/error.h"
#include "tabiya/chess/fen.h"
#include "tabiya/chess/moves.h"
#include "tabiya/chess/position.h"
#include "tabiya/chess/san.h"
#include "tabiya/chess/uci.h"
#include "tabiya/leela/infer/evaluation.h"
#include "tabiya/leela/play/move_text.h"
#include "tabiya/leela/util/plural.h"
#include "tabiya/leela/util/text.h"

namespace tabiya::app {
namespace {

using leela::Evaluation;

chess::History read_game(const chess::Position& first, const std::vector<std::string>& moves) {
  chess::History game(first);
  try {
    // Several moves may come in one pair of quotes.
    for (const std::string& text : moves) leela::play_move_text(game, leela::decode_text(text));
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

std::string diagram_of(const chess::Board& board) {
  std::string text;
  for (int rank = 7; rank >= 0; --rank) {
    text += fmt::format("  {} ", rank + 1);
    for (int file = 0; file < 8; ++file) {
      const chess::Square square = chess::square_at(file, rank);
      const auto piece = board.piece_on(square);
      const bool is_white = chess::contains(board.pieces(chess::kWhite), square);
      text += {' ', piece ? (is_white ? "PNBRQK" : chess::kPieceLetters)[*piece] : '.'};
    }
    text += '\n';
  }
  return text + "     a b c d e f g h\n\n";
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

  text += fmt::format("\n{:<7}{:<7}{:>9}{:>10}\n", "move", "SAN", "policy", "logit");
  std::ranges::stable_sort(evaluation.policy, std::greater(), &Evaluation::Choice::logit);
  for (const auto& [move, logit, p] : evaluation.policy) {
    text += fmt::format("{:<7}{:<7}{:>8.2f}%{:>10.3f}\n", chess::to_standard_uci(move, position),
                        chess::to_san(move, position), 100 * p, logit);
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

Report search_report(const leela::SearchResult& result, const chess::Position& root, size_t lines) {
  std::string text = fmt::format(
      "\nsearch      {} in {:.2f} s, to a mean depth of {}\nbest move   {}\n\n"
      "{:>9}{:>8}{:>8}{:>8}  line\n",
      leela::count_of(result.visits, "node"), result.seconds, result.depth,
      chess::to_san(result.played_move().move, root), "visits", "score", "q", "draw");
  Json::array_t moves;
  for (const leela::RootMove& move : result.moves) {
    Json::array_t line;
    for (const chess::Move next : move.line) line.emplace_back(chess::to_uci(next));
    const int centipawns = leela::centipawns(move.value.q);
    moves.emplace_back(Json{{"move", chess::to_uci(move.move)},
                            {"visits", move.visits},
                            {"q", move.value.q},
                            {"d", move.value.d},
                            {"centipawns", centipawns},
                            {"mate", or_null(move.mate)},
                            {"line", line}});
    if (moves.size() > lines || (moves.size() > 1 && move.visits == 0)) continue;
    text += fmt::format(
        "{:>9}{:>8}{:>+8.3f}{:>7.1f}%  {}\n", move.visits,
        move.mate ? fmt::format("#{}", *move.mate) : fmt::format("{:+.2f}", centipawns / 100.0),
        move.value.q, 100 * move.value.d, leela::move_text(root, move.line));
  }
  return {text,
          {{"search", Json{{"best_move", chess::to_uci(result.played_move().move)},
                           {"nodes", result.visits},
                           {"depth", result.depth},
                           {"seconds", result.seconds},
                           {"net_seconds", result.net_seconds},
                           {"moves", moves}}}}};
}

struct ShowPosition : Command {
  Text file{*this, "--net", "NET", "The net to ask", kRequired};
  Value<chess::Position> fen{
      *this,
      "--fen",
      {"FEN", [](const std::string& text) { return chess::parse_fen(leela::decode_text(text)); }},
      "The first position, in quotes (default: the start position)"};
  Flag moves{*this,
             "--moves",
             "MOVE",
             "Moves played from there, in SAN or UCI, as in e4 c5 g1f3",
             {.count = Count::kList}};
  Integer nodes{*this, "--nodes", integer(1, leela::kMaxSearchNodes),
                "Also search this many nodes"};
  Number time{*this, "--time", duration(), "Also search for this long"};
  OptionFlag settings{*this, "--option", "Set a UCI option of that search; repeatable"};
  PrecisionFlag precision{*this, leela::Precision::kF32};
  MachineFlags machine{*this};

  Report run() override {
    const chess::History game = read_game(fen.value_or(chess::Position::start()), moves.given);
    check_not_over(game.current());
    const bool searches = nodes || time;
    if (!searches && !settings.given.empty()) throw UsageError("--option needs --nodes or --time");
    // One thread makes a search of so many nodes repeat.
    leela::EngineOptions options = {.device = machine.apply(),
                                    .precision = precision.get(),
                                    .threads = machine.threads.value_or(time ? 0 : 1),
                                    .seed = machine.given_seed.value_or(42),
                                    .lines = 5};
    settings.apply(options);
    const leela::LoadedNet loaded =
        searches ? leela::load_player(*file, /*needs_value=*/true) : leela::load_net(*file);
    warn(loaded.warnings);
    for (const std::string& line : leela::missing_heads(loaded.net.model))
      warn(*file + ": " + line);
    const auto predictor = leela::predictor_for(loaded.net, options);
    const Evaluation evaluation = leela::evaluate(*predictor, {&game, 1}).front();
    Report report = {diagram_of(game.current().board()) + table_of(evaluation, game.current()),
                     json_of(evaluation)};
    if (!searches) return report;

    leela::open_tablebases(options, [](const std::string& line) { warn(line); });
    const leela::SearchResult result =
        leela::Engine(predictor, options)
            .search(game, {.nodes = nodes, .seconds = time},
                    leela::SearchControl(/*ponders=*/false, &catch_stop_signals()));
    if (result.is_memory_full)
      warn("the search has filled its memory\n  fix: add more, as in --option Hash=4096");
    return report.append(search_report(result, game.current(), options.lines));
  }
};

}  // namespace

CommandInfo position_command() {
  return {"position", "Show what a net thinks of a position, with or without a search",
          "tabiya position --net net.pb.gz --moves e4 c5 --nodes 1000", create<ShowPosition>};
}

}  // namespace tabiya::app
