#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "tabiya/engine/tensor/random.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/netfile/net_file.h"

namespace tabiya::leela {

inline constexpr const char* kGatePath = "embedding/ma_gating/mult_gate/gate";
inline constexpr const char* kKernelPath = "embedding/embedding/kernel";

/// It has every kind of layer, and meets all of lc0's limits.
inline ModelSpec playable_model() {
  return {
      .body = TransformerSpec{.embedding = {.dense_size = 1, .embedding_size = 16, .dff = 12},
                              .encoder = {.num_blocks = 2,
                                          .dff = 20,
                                          .d_model = 16,
                                          .heads = 2,
                                          .smolgen = SmolgenSpec{2, 16, 8, Nonlinearity::kSwish}}},
      .policy_heads = {{"vanilla", 12, 8}, {"opponent", 4, 4}},
      .value_heads = {{"winner", 4, false, 0}, {"st", 4, true, 5}},
      .movesleft_heads = {{"main", 4}}};
}

/// With random parameters in [-1, 1), and the multiplying gate's in [0, 1).
inline Net random_net(const ModelSpec& model = playable_model()) {
  Net net = {.model = model, .parameters = parameter_outline(model), .step = 1234};
  for (auto& [path, tensor] : net.parameters) {
    tensor =
        random_uniform(RandomKey(1).split(path), tensor.shape(), path == kGatePath ? 0 : -1, 1);
  }
  return net;
}

/// Expects `got` to be `want` after LINEAR16: within half a step of each layer's range.
inline void expect_quantized(const NamedTensors& got, const NamedTensors& want) {
  ASSERT_EQ(differences(want, got), std::vector<std::string>());
  for (const auto& [path, tensor] : want) {
    const std::vector<float> wanted = tensor.to_vector<float>();
    const std::vector<float> found = got.at(path).to_vector<float>();
    const auto [low, high] = std::ranges::minmax(wanted);
    const double allowed = (high - low) / 65535 / 2 + 4e-7 * std::max(-low, high);
    int64_t wrong = 0;
    for (size_t i = 0; i < wanted.size(); ++i) {
      const bool counter = path == kKernelPath && i / tensor.dim(1) == 109;
      wrong += std::abs(found[i] - wanted[i]) <= allowed * (counter ? 99 : 1) ? 0 : 1;
    }
    EXPECT_EQ(wrong, 0) << path;
  }
}

}  // namespace tabiya::leela
