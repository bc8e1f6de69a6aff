#pragma once

// Compares two nets on the same games of a player.

#include <optional>
#include <span>
#include <vector>

#include "tabiya/leela/play/human.h"
#include "tabiya/leela/recipes/recorded_games.h"
#include "tabiya/leela/run/personal_report.h"

namespace tabiya::leela {

/// The plies from `first_ply` up to, but without, `end_ply`.
struct Phase {
  const char* name;
  int first_ply = 0;
  int end_ply = INT32_MAX;
};
inline constexpr Phase kAllPlies = {"all"};
inline constexpr Phase kAfterOpening = {"from_ply_10", kOpeningPlies};
inline constexpr Phase kLatePlay = {"from_ply_30", 30};

/// `before` and `after` are two nets' decisions in the same games. A game's positions are far from
/// independent, so the intervals take the game as their unit, and there is no result unless two
/// games reach the phase.
std::optional<PhaseResult> compare(std::span<const Decision> before,
                                   std::span<const Decision> after, const Phase& phase);
/// Returns the results of all plies, the opening, the rest and late play.
std::vector<PhaseResult> compare_by_phase(std::span<const Decision> before,
                                          std::span<const Decision> after);

/// Returns the player's commonest opening lines, each after those that it continues.
std::vector<RepertoireLine> repertoire_of(std::span<const RecordedGame> games,
                                          const Predictor& before, const Predictor& after);

}  // namespace tabiya::leela
