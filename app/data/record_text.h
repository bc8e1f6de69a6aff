#pragma once

#include <cstdint>
#include <string>

#include "tabiya/app/cli/command.h"
#include "tabiya/leela/records/record.h"

namespace tabiya::app {

struct RecordLayout {
  int64_t floats_per_line = 8;
  int64_t planes_per_line = 4;
  bool draws_board = false;
};

/// Formats every field as indented lines. `version` is the one that the record was stored in.
std::string record_text(const leela::Record& record, uint32_t version, const RecordLayout& layout);
Json record_json(const leela::Record& record, uint32_t version);

}  // namespace tabiya::app
