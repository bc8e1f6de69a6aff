#pragma once

#include "tabiya/app/cli/command.h"
#include "tabiya/leela/loader/metrics.h"

namespace tabiya::app {

/// A list of the stages, under the names of lczero-training's StageMetricProto.
Json::array_t stage_metrics_json(const leela::LoaderMetrics& metrics);

/// Returns the metrics in protobuf's JSON form, where integers are strings and empty lists are left
/// out.
Json protobuf_json(const leela::LoaderMetrics& metrics);

}  // namespace tabiya::app
