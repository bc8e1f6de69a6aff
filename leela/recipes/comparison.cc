#include "tabiya/leela/recipes/comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "tabiya/chess/san.h"
#include "tabiya/chess/uci.h"

namespace tabiya::leela {
namespace {

struct GameSums {
  double positions = 0;
  double before = 0;
  double after = 0;
  double squared_gains = 0;

  void add(double value_before, double value_after) {
    ++positions;
    before += value_before;
    after += value_after;
    squared_gains += std::pow(value_after - value_before, 2);
  }
};

/// The 97.5% quantile of Student's t, to within 2%.
double t_quantile(double degrees) {
  return 1.96 + 2.4 / degrees + 3 / std::pow(degrees, 2) + 5.3 / std::pow(degrees, 4);
}

/// The interval comes from the cluster-robust standard error of a mean. A few games may agree by
/// chance, so it is never taken to be less than that of independent positions.
PairedMeans paired_means(const std::vector<GameSums>& games) {
  GameSums all;
  for (const GameSums& game : games)
    all = {all.positions + game.positions, all.before + game.before, all.after + game.after,
           all.squared_gains + game.squared_gains};
  const double gain = (all.after - all.before) / all.positions;
  double squares = 0;
  for (const GameSums& game : games)
    squares += std::pow(game.after - game.before - gain * game.positions, 2);
  squares = std::max(squares, all.squared_gains - gain * gain * all.positions);
  const auto count = static_cast<double>(games.size());
  const double margin =
      t_quantile(count - 1) * std::sqrt(squares * count / (count - 1)) / all.positions;
  return {all.before / all.positions, all.after / all.positions, gain - margin, gain + margin};
}

std::string line_text(const chess::History& game, int plies) {
  std::string text;
  for (int ply = 0; ply < plies; ++ply) {
    if (ply % 2 == 0) text += fmt::format("{}{}.", ply > 0 ? " " : "", ply / 2 + 1);
    text += ' ' + chess::to_san(game.move(ply), game.position(ply));
  }
  return text;
}

}  // namespace

std::optional<PhaseResult> compare(std::span<const Decision> before,
                                   std::span<const Decision> after, const Phase& phase) {
  std::vector<GameSums> matches;
  std::vector<GameSums> losses;
  int64_t positions = 0;
  const RecordedGame* game = nullptr;
  for (size_t i = 0; i < before.size(); ++i) {
    const int ply = game_ply(before[i].position());
    if (ply < phase.first_ply || ply >= phase.end_ply) continue;
    if (std::exchange(game, before[i].game) != before[i].game) {
      matches.emplace_back();
      losses.emplace_back();
    }
    ++positions;
    matches.back().add(before[i].matches() ? 1 : 0, after[i].matches() ? 1 : 0);
    losses.back().add(before[i].loss(), after[i].loss());
  }
  if (matches.size() < 2) return std::nullopt;
  PairedMeans match = paired_means(matches);
  match.gain_low = std::max(match.gain_low, -1.0);
  match.gain_high = std::min(match.gain_high, 1.0);
  return PhaseResult{phase.name, positions, match, paired_means(losses)};
}

std::vector<PhaseResult> compare_by_phase(std::span<const Decision> before,
                                          std::span<const Decision> after) {
  std::vector<PhaseResult> results;
  for (const Phase& phase :
       {kAllPlies, Phase{"opening", 0, kOpeningPlies}, kAfterOpening, kLatePlay}) {
    if (const auto result = compare(before, after, phase)) results.push_back(*result);
  }
  return results;
}

std::vector<RepertoireLine> repertoire_of(std::span<const RecordedGame> games,
                                          const Predictor& before, const Predictor& after) {
  constexpr size_t kMaxLines = 12;
  constexpr int kMaxPlies = 20;
  using Moves = std::vector<std::string>;
  struct Choice {
    int64_t count = 0;
    const RecordedGame* game = nullptr;
  };
  std::map<Moves, int64_t> reached;
  std::map<Moves, Choice> chosen;
  for (const RecordedGame& game : games) {
    const chess::History& history = game.history;
    if (!history.position(0).repeats(chess::Position::start())) continue;
    Moves moves;
    for (int ply = 0; ply < std::min(history.plies(), kMaxPlies); ++ply) {
      const bool is_own = std::ranges::binary_search(game.plies, ply);
      if (is_own) ++reached[moves];
      moves.push_back(chess::to_standard_uci(history.move(ply), history.position(ply)));
      if (is_own) ++chosen.try_emplace(moves, Choice{0, &game}).first->second.count;
    }
  }
  std::vector<std::pair<Moves, Choice>> commonest(chosen.begin(), chosen.end());
  std::erase_if(commonest, [](const auto& line) { return line.second.count < 2; });
  std::ranges::stable_sort(commonest, {}, [](const auto& line) { return -line.second.count; });
  commonest.resize(std::min(commonest.size(), kMaxLines));
  std::ranges::sort(commonest, {}, [](const auto& line) -> const Moves& { return line.first; });

  std::vector<RepertoireLine> lines;
  for (const auto& [moves, choice] : commonest) {
    const Decision last = {choice.game, static_cast<int>(moves.size()) - 1};
    const chess::History history = last.history();
    const auto probability = [&](const Predictor& net) {
      return probability_of(last.played(), evaluate(net, {&history, 1})[0]);
    };
    const int64_t games_there = reached.at(Moves(moves.begin(), moves.end() - 1));
    lines.push_back({moves, line_text(choice.game->history, last.ply + 1), games_there,
                     static_cast<double>(choice.count) / static_cast<double>(games_there),
                     probability(before), probability(after)});
  }
  return lines;
}

}  // namespace tabiya::leela
