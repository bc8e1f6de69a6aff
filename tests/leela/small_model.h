#pragma once

#include "tabiya/leela/spec/model_spec.h"

namespace tabiya::testing {

/// One head of each kind, on a body that trains in milliseconds.
inline leela::ModelSpec small_model() {
  return {
      .body =
          leela::TransformerSpec{
              .embedding = {.dense_size = 1, .embedding_size = 8, .dff = 8},
              .encoder = {.num_blocks = 2,
                          .dff = 8,
                          .d_model = 8,
                          .heads = 2,
                          .smolgen = {{.hidden_channels = 2, .hidden_size = 4, .gen_size = 4}}}},
      .policy_heads = {{.name = "vanilla", .embedding_size = 8, .d_model = 8}},
      .value_heads = {{.name = "winner", .num_channels = 1}},
      .movesleft_heads = {{.name = "main", .num_channels = 1}}};
}

}  // namespace tabiya::testing
