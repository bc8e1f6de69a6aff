#pragma once

#include "tabiya/leela/model/layers.h"

namespace tabiya::leela {

/// Input planes to tokens: [n, 64, 112] -> [n, 64, width].
struct Embedding {
  /// A learned factor and offset for each square and channel.
  struct Gating {
    Tensor factor;
    Tensor offset;

    static void children(auto& self, auto&& visit) {
      visit("mult_gate", under("gate", self.factor));
      visit("add_gate", under("gate", self.offset));
    }
  };

  Linear preprocess;  ///< Maps the whole board to features for each square.
  Linear embedding;
  LayerNorm norm;
  Gating gating;
  FeedForward ffn;
  LayerNorm out_norm;
  Nonlinearity activation;
  double alpha;
  bool has_signed_gate;

  static Embedding create(const EmbeddingSpec& spec, const ModelSpec& model,
                          const Initializer& init);

  static void children(auto& self, auto&& visit) {
    visit("preprocess", self.preprocess);
    visit("embedding", self.embedding);
    visit("norm", self.norm);
    visit("ma_gating", self.gating);
    visit("ffn", self.ffn);
    visit("out_norm", self.out_norm);
  }

  Tensor operator()(const Tensor& planes) const;
};

}  // namespace tabiya::leela
