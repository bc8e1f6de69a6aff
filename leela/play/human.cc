#include "tabiya/leela/play/human.h"

#include <algorithm>
#include <bit>

namespace tabiya::leela {

int game_ply(const chess::Position& position) {
  const int64_t moves = std::min(position.setup().move_number, 1'000'000) - 1;
  return static_cast<int>(2 * moves) + (position.to_move() == chess::kBlack ? 1 : 0);
}

HumanSearch human_search(const EngineOptions& options, const chess::Position& position) {
  // A FEN often has move number 1 whatever the position, but a ply captures at most one piece.
  const int captures = 32 - std::popcount(position.board().occupied());
  const bool is_opening = game_ply(position) < kOpeningPlies && captures <= game_ply(position);
  const HumanLevel level = is_opening ? HumanLevel{.temperature = 1} : options.human_level;
  return {{.policy_temperature = 1,
           .temperature = level.temperature,
           .history_fill = options.search.history_fill},
          level.nodes};
}

}  // namespace tabiya::leela
