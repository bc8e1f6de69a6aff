#include "tabiya/leela/play/human.h"

#include <algorithm>
#include <bit>

namespace tabiya::leela {

int game_ply(const chess::Position& position) {
  const int64_t moves = std::min(position.setup().move_number, 1'000'000) - 1;
  return static_cast<int>(2 * moves) + (position.to_move() == chess::kBlack ? 1 : 0);
}

SearchOptions human_search_options(const EngineOptions& options, const chess::Position& position) {
  // A FEN often has move number 1 whatever the position, but a ply captures at most one piece.
  const int captures = 32 - std::popcount(position.board().occupied());
  const bool is_opening = game_ply(position) < kOpeningPlies && captures <= game_ply(position);
  return {
      .policy_temperature = 1,
      .temperature = is_opening ? 1 : options.human_temperature.value_or(kDefaultHumanTemperature),
      .history_fill = options.search.history_fill};
}

}  // namespace tabiya::leela
