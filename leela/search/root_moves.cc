#include "tabiya/leela/search/root_moves.h"

#include <algorithm>

#include "tabiya/chess/ending.h"
#include "tabiya/chess/moves.h"

namespace tabiya::leela {
namespace {

using Outcome = chess::Syzygy::Outcome;

/// A win must reset the 50-move count by this ply. The margin covers the tables' rounding.
constexpr int kLatestReset = 90;

bool has_repeated(const chess::History& game) {
  for (int ply = std::max(game.plies() - game.current().rule50(), 0); ply <= game.plies(); ++ply) {
    if (game.repetitions(ply) > 0) return true;
  }
  return false;
}

/// The outcomes without their distances, or none if a table is missing.
std::vector<Outcome> results_of_moves(const chess::Position& position,
                                      const chess::Syzygy& tablebases) {
  std::vector<Outcome> outcomes;
  for (const chess::Move move : chess::legal_moves(position)) {
    const chess::Position next = position.after(move);
    const std::optional<int> result =
        chess::cannot_mate(next.board()) ? 0 : tablebases.result(next);
    if (!result) return {};
    outcomes.push_back({.move = move, .result = -*result});
  }
  return outcomes;
}

}  // namespace

RootMoves root_moves(const chess::History& game, std::span<const chess::Move> wanted,
                     const chess::Syzygy* tablebases) {
  const chess::Position& position = game.current();
  RootMoves moves = {.allowed = {wanted.begin(), wanted.end()}};
  if (tablebases == nullptr || !tablebases->covers(position)) return moves;
  std::vector<Outcome> outcomes = tablebases->outcomes(position);
  moves.by_distance = !outcomes.empty();
  if (outcomes.empty()) outcomes = results_of_moves(position, *tablebases);
  std::erase_if(outcomes, [&](const Outcome& outcome) {
    return !wanted.empty() && std::ranges::count(wanted, outcome.move) == 0;
  });
  if (outcomes.empty()) return moves;

  const Outcome best = std::ranges::max(outcomes, {}, [](const Outcome& outcome) {
    return std::pair(outcome.result, -outcome.distance);
  });
  // After a repetition only the fastest wins are kept, since they cannot go in circles.
  const int max_distance =
      std::max(best.distance, has_repeated(game) ? 0 : kLatestReset - position.rule50());
  moves.allowed.clear();
  for (const Outcome& outcome : outcomes) {
    if (outcome.result == best.result && (best.result <= 0 || outcome.distance <= max_distance))
      moves.allowed.push_back(outcome.move);
  }
  return moves;
}

}  // namespace tabiya::leela
