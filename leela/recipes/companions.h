#pragma once

// The companions of a personal run: further base nets, which learn the same games in runs of their
// own. Small nets err in different positions, so their mean predicts better than any one of them.

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "tabiya/leela/config/config.h"
#include "tabiya/leela/netfile/net_file.h"
#include "tabiya/leela/run/outputs.h"
#include "tabiya/leela/run/run.h"

namespace tabiya::leela {

/// Throws if the folder of a run that is about to begin has companions already.
void require_no_companions(const std::filesystem::path& out);
/// Copies their base nets into the run's folder.
void store_companions(std::span<const std::filesystem::path> nets, const std::filesystem::path& out,
                      const OutputOwner& outputs);
/// Returns those copies.
std::vector<std::filesystem::path> companions_in(const std::filesystem::path& out);

/// Returns the run's config as it applies to the companion whose base net is that copy.
Config companion_config(Config config, const std::filesystem::path& base);

/// Starts or resumes a companion's run, and returns its net once it has reached `step`. Throws
/// Interrupted after a stop, with the work saved.
Net train_companion(Config config, int64_t step, const RunOptions& options, RunListener& listener);

}  // namespace tabiya::leela
