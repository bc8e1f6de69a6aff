#pragma once

// Initial weights that know the board: how the pieces move, and which planes matter most. They hold
// no opinion on moves or positions, and all of them stay trainable.

#include <cstdint>

#include "tabiya/engine/tree/tree.h"
#include "tabiya/leela/spec/model_spec.h"

namespace tabiya::leela {

/// Whether board_aware_parameters() takes the model. It takes no early transformer.
bool has_board_aware_init(const ModelSpec& model);

/// Returns initial_parameters(), with the input layers, the attention biases and the heads
/// replaced.
NamedTensors board_aware_parameters(const ModelSpec& model, uint64_t seed);

}  // namespace tabiya::leela
