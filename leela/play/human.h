#pragma once

// Human mode: a net plays as the people whom it imitates, with the same effort for each move.

#include "tabiya/chess/position.h"
#include "tabiya/leela/play/engine_options.h"

namespace tabiya::leela {

/// The opening lasts this many plies. Maia's papers leave the same ones out.
inline constexpr int kOpeningPlies = 10;

/// The plies since the game began, by the position's move number.
int game_ply(const chess::Position& position);

struct HumanSearch {
  SearchOptions options;
  int64_t nodes = 1;
};

/// Returns the search for this position. In the opening it draws each move with the policy's own
/// probability, and later it has the net's level.
HumanSearch human_search(const EngineOptions& options, const chess::Position& position);

}  // namespace tabiya::leela
