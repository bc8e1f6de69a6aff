#pragma once

#include <optional>
#include <span>

#include "tabiya/leela/recipes/recorded_games.h"

namespace tabiya::leela {

struct HumanTemperature {
  double temperature = 1;
  /// The bot's mean loss for each move as a multiple of the player's, as the judge sees them. It is
  /// absent if there was nothing to judge.
  std::optional<double> error_ratio;
  bool is_too_weak = false;  ///< At no temperature does the bot play as well as the player.
};

/// Fits human mode's temperature, so that the bot loses as much winning chance with each move as
/// the player did. `decisions` are the bot's net's, in games that it has not learned. The value
/// head of `judge` rates the moves. Throws Interrupted once `stop` is set.
HumanTemperature fit_human_temperature(std::span<const Decision> decisions, const Predictor& judge,
                                       const std::atomic<bool>* stop = nullptr);

}  // namespace tabiya::leela
