#pragma once

// The body of the TensorFlow trainer's transformer, with its paths.

#include <optional>
#include <string>
#include <vector>

#include "tabiya/leela/model/embedding.h"
#include "tabiya/leela/model/encoder.h"

namespace tabiya::leela {

/// An EncoderBlock whose parameters have the older names. The body holds Smolgen's generator.
struct EarlyBlock : EncoderBlock {
  static void children(auto& self, auto&& visit) {
    const auto visit_norm = [&](const std::string& name, auto& norm) {
      visit(name + "/gamma", norm.scale);
      visit(name + "/beta", norm.bias);
    };
    visit("mha/wq", self.mha.q);
    visit("mha/wk", self.mha.k);
    visit("mha/wv", self.mha.v);
    visit("mha/dense", self.mha.output);
    if (auto& smolgen = self.mha.smolgen) {
      visit("mha/smolgen/compress", smolgen->compress);
      visit("mha/smolgen/hidden1_dense", smolgen->dense1);
      visit_norm("mha/smolgen/hidden1_ln", smolgen->ln1);
      visit("mha/smolgen/gen_from", smolgen->dense2);
      visit_norm("mha/smolgen/gen_from_ln", smolgen->ln2);
    }
    visit_norm("ln1", self.ln1);
    visit("ffn/dense1", self.ffn.linear1);
    visit("ffn/dense2", self.ffn.linear2);
    visit_norm("ln2", self.ln2);
  }
};

/// The epsilon of the early transformer's layer norms. lc0 does not store it.
inline constexpr double kEarlyEpsilon = 1e-6;

struct EarlyTransformer {
  Linear embedding;
  std::optional<Embedding::Gating> gating;
  std::vector<EarlyBlock> blocks;
  std::optional<Linear> generator;
  Tensor move_map;  ///< [64, 64], on the weights' device. It is a constant, so children() omits it.

  static EarlyTransformer create(const EarlyTransformerSpec& spec, const ModelSpec& model,
                                 const Initializer& init);

  static void children(auto& self, auto&& visit) {
    visit("embedding", self.embedding);
    visit("embedding", self.gating);
    for (size_t i = 0; i < self.blocks.size(); ++i) {
      visit("encoder_" + std::to_string(i + 1), self.blocks[i]);
    }
    visit("smol_weight_gen", self.generator);
  }

  /// [n, 64, 112] -> [n, 64, width]
  Tensor embed(const Tensor& planes, Nonlinearity f) const;
};

}  // namespace tabiya::leela
