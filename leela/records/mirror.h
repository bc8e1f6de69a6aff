#pragma once

#include <optional>

#include "tabiya/leela/records/record.h"

namespace tabiya::leela {

/// Returns the record with the files a to h reversed in its planes and moves. Castling breaks that
/// symmetry, so there is none if anybody may castle, or has castled between the boards shown. A
/// canonical format has turned the board already, and has none either.
std::optional<Record> mirrored(const Record& record);

}  // namespace tabiya::leela
