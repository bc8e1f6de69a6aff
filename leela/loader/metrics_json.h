#pragma once

#include <nlohmann/json.hpp>

#include "tabiya/leela/loader/metrics.h"

namespace tabiya::leela {

/// Returns a list of the stages, under the names of lczero-training's StageMetricProto.
nlohmann::ordered_json stage_metrics_json(const LoaderMetrics& metrics);

}  // namespace tabiya::leela
