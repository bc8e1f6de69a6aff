#pragma once

// One loader stage by itself, before it is wired to others. Internal to leela/config.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "proto/loader_config.pb.h"
#include "tabiya/leela/config/findings.h"
#include "tabiya/leela/config/loader_spec.h"

namespace tabiya::leela {

/// What flows between stages.
enum class StageItem : uint8_t { kPaths, kSources, kGames, kPositions, kBatches };

struct StageBlock {
  decltype(StageSpec::kind) kind;
  std::optional<StageItem> takes;  ///< From its one input, if it has one.
  StageItem gives = StageItem::kPaths;
  std::vector<std::string> outputs;  ///< Their names.
};

/// Nothing if the stage has no one supported type, or has outputs that are not supported.
std::optional<StageBlock> read_stage_block(const schema::StageConfig& config, const Field& at);

}  // namespace tabiya::leela
