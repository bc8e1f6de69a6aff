#pragma once

// How a config differs from the checkpoint that it is used with.

#include <string>
#include <vector>

#include "tabiya/leela/checkpoint/checkpoint.h"
#include "tabiya/leela/config/config.h"

namespace tabiya::leela {

/// How the config's model differs from the checkpoint's, other than in compute_dtype.
std::vector<std::string> model_changes(const Config& config, const Checkpoint& saved);
/// Throws an Error that lists those differences, if there are any.
void require_same_model(const Config& config, const Checkpoint& saved);

/// Lists the fields in which two configs' texts differ, as "- a.b: 1" for the value in `before` and
/// "+ a.b: 2" for that in `after`.
std::vector<std::string> config_changes(const std::string& before, const std::string& after);
bool changes_games_per_epoch(const Config& config, const Checkpoint& saved);

}  // namespace tabiya::leela
