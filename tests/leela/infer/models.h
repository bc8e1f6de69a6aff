#pragma once

#include <vector>

#include "tabiya/engine/tensor/random.h"
#include "tabiya/leela/model/parameters.h"
#include "tests/leela/older_models.h"
#include "tests/leela/small_model.h"

namespace tabiya::leela {

inline std::vector<ModelSpec> every_kind_of_model() {
  ModelSpec many_heads = testing::small_model();
  many_heads.policy_heads.push_back({.name = "soft", .embedding_size = 8, .d_model = 8});
  many_heads.value_heads.push_back({.name = "q", .num_channels = 1});
  std::vector<ModelSpec> models = {many_heads};
  for (const std::string& text : kOlderModels) models.push_back(older_config(text).model);
  return models;
}

/// No batch norm of these is the identity.
inline NamedTensors random_parameters(const ModelSpec& model) {
  NamedTensors parameters = initial_parameters(model, 1);
  for (auto& [path, tensor] : parameters) {
    if (tensor.rank() == 1)
      tensor = random_uniform(RandomKey(1).split(path), tensor.shape(), 0.5, 1.5);
  }
  return parameters;
}

}  // namespace tabiya::leela
