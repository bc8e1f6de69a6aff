#pragma once

// What the rest of the trainer needs to know of a model, without its layers.

#include <cstdint>
#include <string>
#include <vector>

#include "tabiya/engine/tree/tree.h"
#include "tabiya/leela/spec/model_spec.h"

namespace tabiya::leela {

/// Every parameter's path and shape, as tensors that take no memory.
NamedTensors parameter_outline(const ModelSpec& model);

NamedTensors initial_parameters(const ModelSpec& model, uint64_t seed);

/// A place where the model uses a parameter. A shared one has several, and an L2 loss's selector
/// sees, and counts, each of them. Batch norms' statistics have none.
struct ParameterUse {
  std::string seen_as;
  std::string path;
};
std::vector<ParameterUse> parameter_uses(const ModelSpec& model);

// These two run the model's own graph on shapes alone, in about a millisecond.

/// Returns the matmul FLOPs of training on one position, counted as three forward passes.
int64_t training_flops_per_position(const ModelSpec& model);
/// Returns an upper estimate of the memory that one position needs during a training step.
int64_t training_bytes_per_position(const ModelSpec& model);

}  // namespace tabiya::leela
