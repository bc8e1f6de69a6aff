#pragma once

#include <string>

#include "tabiya/leela/config/config.h"
#include "tests/support/shared_data.h"

namespace tabiya::testing {

/// Returns a config of configs/, in bf16.
inline leela::Config bf16_config(const std::string& name) {
  return leela::load_config(source_dir() / "configs" / (name + ".textproto"),
                            {.assignments = {"model.defaults.compute_dtype=BF16"}});
}

/// The same, with layers that are few and narrow enough for the emulator.
inline leela::Config shrunken_config(const std::string& name) {
  leela::Config config = bf16_config(name);
  leela::ModelSpec& model = config.model;
  if (model.tower() != nullptr) {
    model.tower()->num_blocks = 1;
    model.tower()->filters = 16;
    model.tower()->num_batch_splits = 1;
    return config;
  }
  *model.embedding() = {.dense_size = 2, .embedding_size = 32, .dff = 16};
  model.encoder()->num_blocks = 1;
  model.encoder()->d_model = 32;
  model.encoder()->dff = 16;
  model.encoder()->heads = 2;
  model.encoder()->smolgen->hidden_channels = 2;
  model.encoder()->smolgen->hidden_size = model.encoder()->smolgen->gen_size = 8;
  model.shared_policy_embedding_size = 16;
  for (auto& head : model.policy_heads) head.embedding_size = head.d_model = 16;
  for (auto& head : model.value_heads) head.num_channels = 2;
  for (auto& head : model.movesleft_heads) head.num_channels = 2;
  return config;
}

}  // namespace tabiya::testing
