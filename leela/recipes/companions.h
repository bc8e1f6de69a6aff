#pragma once

// The companions of a personal run: further base nets, which learn the same games in runs of their
// own. Small nets err in different positions, so their mean predicts better than any one of them.

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "tabiya/leela/config/config.h"
#include "tabiya/leela/netfile/net_file.h"
#include "tabiya/leela/run/outputs.h"
#include "tabiya/leela/run/run.h"

namespace tabiya::leela {

/// Copies their base nets into the folder of a new run. Throws if that has other companions.
void store_companions(std::span<const std::filesystem::path> nets, const std::filesystem::path& out,
                      const OutputOwner& outputs);
/// Returns those copies.
std::vector<std::filesystem::path> companions_in(const std::filesystem::path& out);

/// Call it whenever the run begins at `step`. If it has gone back or started afresh, their later
/// checkpoints are of another history, perhaps of games that are now held out, and go to the trash.
void rewind_companions(const std::filesystem::path& out, int64_t step, RunListener& listener);

/// Returns the run's config as it applies to the companion whose base net is that copy.
Config companion_config(Config config, const std::filesystem::path& base);

/// Starts or resumes a companion's run, and returns its base `net` with the weights of `step`.
/// Throws Interrupted after a stop or at the time limit, with the work saved.
Net train_companion(Config config, Net net, int64_t step, const RunOptions& options,
                    RunListener& listener);

}  // namespace tabiya::leela
