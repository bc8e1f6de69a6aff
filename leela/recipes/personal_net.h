#pragma once

// What follows the training of a net on people's games: that of its companions, the blend with the
// base net, the measurements, and the final training on the games that were held out.

#include <filesystem>
#include <vector>

#include "tabiya/leela/config/config.h"
#include "tabiya/leela/netfile/net_file.h"
#include "tabiya/leela/recipes/dated_games.h"
#include "tabiya/leela/run/personal_report.h"
#include "tabiya/leela/run/run.h"
#include "tabiya/leela/util/stopwatch.h"

namespace tabiya::leela {

struct PersonalNet {
  Net net;
  PersonalReport report;  ///< Its `step` and `checksum` are left to the caller.
};

struct FinishingOptions {
  /// Those of the companions' runs. Their device, seed and stop flag hold for the rest too, and the
  /// time limit counts from `start`.
  RunOptions run;
  Stopwatch start;
  std::vector<std::filesystem::path> companions;  ///< As companions_in() gives them.
};

/// The final training takes at most this share of the steps that came before it.
inline constexpr double kFinalTrainingShare = 0.2;

/// `trained` is the best net of the config's run on `games`. Throws Interrupted after a stop.
PersonalNet finish_personal_net(const Config& config, const DatedGames& games, const Net& trained,
                                const FinishingOptions& options, RunListener& listener);

}  // namespace tabiya::leela
