#pragma once

#include <optional>
#include <span>

#include "tabiya/leela/recipes/recorded_games.h"

namespace tabiya::leela {

/// The fields are as in PersonalReport.
struct HumanFit {
  double temperature = 1;
  int64_t nodes = 1;
  std::optional<double> error_ratio;  ///< It is also absent if there was nothing to judge.
  bool is_too_weak = false;
};

/// Fits human mode's level, so that the bot loses as much winning chance with each move as the
/// player did. `decisions` are those of `bot`, in games that it has not learned. The value head of
/// `judge` rates the moves. If no temperature makes the bot strong enough, it gets a search. Throws
/// Interrupted once `stop` is set.
HumanFit fit_human_level(std::span<const Decision> decisions, const Predictor& bot,
                         const Predictor& judge, const std::atomic<bool>* stop = nullptr);

}  // namespace tabiya::leela
