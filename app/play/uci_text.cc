#include "tabiya/app/play/uci_text.h"

#include <fmt/format.h>

#include <ranges>
#include <sstream>

#include "tabiya/chess/moves.h"
#include "tabiya/chess/uci.h"
#include "tabiya/leela/records/policy_index.h"

namespace tabiya::app {
namespace {

using leela::RootMove;

std::vector<std::string> move_texts(const std::vector<chess::Move>& line, chess::Position position,
                                    const leela::EngineOptions& options) {
  std::vector<std::string> texts;
  for (const chess::Move move : line) {
    texts.push_back(options.is_chess960 ? chess::to_uci(move)
                                        : chess::to_standard_uci(move, position));
    position = position.after(move);
  }
  return texts;
}

/// The layout is lc0's, which the GUI Nibbler reads.
std::string move_stats(const RootMove& move, const chess::Position& root,
                       const leela::EngineOptions& options) {
  return fmt::format(
      "info string {:<5} ({:<4}) N: {:>7} (+{:>2}) (P: {:5.2f}%) (WL: {:8.5f}) (D: {:.3f}) "
      "(M: {:4.1f}) (Q: {:8.5f}) (U: {:.5f}) (S: {:8.5f}) (V: {})\n",
      move_texts({move.move}, root, options).front(),
      leela::policy_index(move.move, root.to_move()), move.visits, move.in_flight, 100 * move.prior,
      move.value.q, move.value.d, move.value.m, move.value.q, move.exploration, move.score,
      move.net_q ? fmt::format("{:7.4f}", *move.net_q) : " -.----");
}

}  // namespace

std::string uci_identity(const leela::EngineOptions& options) {
  constexpr std::array kTypes = {"check", "spin", "combo", "string"};
  std::string text = "id name tabiya " TABIYA_VERSION "\nid author the tabiya developers\n";
  for (const leela::UciOption& option : leela::uci_options()) {
    text += fmt::format("option name {} type {} default {}", option.name,
                        kTypes.at(static_cast<size_t>(option.type)), option.get(options));
    if (option.type == leela::UciOption::Type::kSpin)
      text += fmt::format(" min {} max {}", option.min, option.max);
    for (const std::string& choice : option.choices) text += " var " + choice;
    text += '\n';
  }
  return text + "uciok\n";
}

std::string uci_message(const std::string& message) {
  std::istringstream lines(message);
  std::string text;
  for (std::string line; std::getline(lines, line);) text += "info string " + line + '\n';
  return text;
}

std::string uci_info(const leela::SearchResult& result, const chess::Position& root,
                     const leela::EngineOptions& options) {
  if (chess::legal_moves(root).empty())
    return root.in_check() ? "info depth 0 score mate 0\n" : "info depth 0 score cp 0\n";
  std::string text;
  for (const RootMove& move : std::views::reverse(result.moves)) {
    if (options.shows_move_stats) text += move_stats(move, root, options);
  }
  for (int64_t i = 0; i < std::min(options.lines, std::ssize(result.moves)); ++i) {
    const RootMove& move = result.moves[i];
    text += fmt::format(
        "info depth {} seldepth {} time {:.0f} nodes {} nps {:.0f} tbhits {} multipv {} score {} "
        "{}",
        result.depth, result.max_depth, 1000 * result.seconds, result.visits,
        static_cast<double>(result.new_visits) / std::max(result.seconds, 1e-6), result.table_hits,
        i + 1, move.mate ? "mate" : "cp", move.mate.value_or(leela::centipawns(move.value.q)));
    if (options.shows_wdl)
      text += fmt::format(" wdl {}", fmt::join(leela::wdl_per_mille(move.value), " "));
    text += fmt::format(" pv {}\n", fmt::join(move_texts(move.line, root, options), " "));
  }
  return text;
}

std::string uci_best_move(const leela::SearchResult& result, const chess::Position& root,
                          const leela::EngineOptions& options) {
  if (result.moves.empty()) return "bestmove 0000\n";
  const std::vector<std::string> line = move_texts(result.played_move().line, root, options);
  return "bestmove " + line[0] + (line.size() > 1 ? " ponder " + line[1] : "") + '\n';
}

}  // namespace tabiya::app
