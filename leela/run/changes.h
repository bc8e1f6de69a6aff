#pragma once

// How a config differs from the checkpoint that it is used with.

#include <string>
#include <vector>

#include "tabiya/engine/tree/tree.h"
#include "tabiya/leela/config/config.h"

namespace tabiya::leela {

/// Throws an Error that lists the differences, unless `saved` are parameters of the config's model.
void require_same_parameters(const Config& config, const NamedTensors& saved);

/// The fields that only one of two canonical config texts has: "- a.b: 1" for each of `before`,
/// then "+ a.b: 2" for each of `after`.
std::vector<std::string> config_changes(const std::string& before, const std::string& after);

}  // namespace tabiya::leela
