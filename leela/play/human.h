#pragma once

// Human mode: a net plays as the people whom it imitates, with one node for each move.

#include "tabiya/chess/position.h"
#include "tabiya/leela/play/engine_options.h"

namespace tabiya::leela {

/// The opening lasts this many plies. Maia's papers leave the same ones out.
inline constexpr int kOpeningPlies = 10;
/// The temperature after the opening, for a net that has none of its own.
inline constexpr float kDefaultHumanTemperature = 0.7F;

/// The plies since the game began, by the position's move number.
int game_ply(const chess::Position& position);

/// Returns the options for a search of one node in this position. In the opening it draws each move
/// with the policy's own probability, and later with the net's temperature.
SearchOptions human_search_options(const EngineOptions& options, const chess::Position& position);

}  // namespace tabiya::leela
