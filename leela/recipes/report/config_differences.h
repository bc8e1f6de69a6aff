#pragma once

#include <string>
#include <vector>

#include "tabiya/leela/recipes/report/stored_run.h"

namespace tabiya::leela {

struct ConfigDifference {
  std::string path;                 ///< As in "data_loader.stage[pool].input".
  std::vector<std::string> values;  ///< One for each run. It is empty where the field is not set.
};

/// Returns the fields in which the runs' configs differ. A run's own folder is no difference.
std::vector<ConfigDifference> config_differences(const std::vector<const StoredRun*>& runs);

}  // namespace tabiya::leela
