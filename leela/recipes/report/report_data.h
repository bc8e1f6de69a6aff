#pragma once

#include <nlohmann/json.hpp>
#include <vector>

#include "tabiya/leela/recipes/report/stored_run.h"

namespace tabiya::leela {

inline constexpr size_t kMaxReportedRuns = 8;

/// Gathers all that the report of these runs shows. The same files give the same data. A part that
/// cannot be read is left out, and is named in its run's `problems`. For a run that `is_live`, it
/// reads nothing that could take much memory from the training.
nlohmann::json report_data(const std::vector<StoredRun>& runs, bool is_live = false);

}  // namespace tabiya::leela
