#pragma once

#include <optional>

#include "tabiya/leela/model/layers.h"
#include "tabiya/leela/model/training_pass.h"

namespace tabiya::leela {

/// Makes each head's attention bias from the whole board: [n, 64, width] -> [n, heads, 64, 64].
struct Smolgen {
  Linear compress;
  Linear dense1;
  LayerNorm ln1;
  Linear dense2;
  LayerNorm ln2;
  /// One matrix serves all heads and blocks. It lives in the first block, and is absent elsewhere.
  std::optional<Linear> generator;
  Nonlinearity activation;

  static void children(auto& self, auto&& visit) {
    visit("compress", self.compress);
    visit("dense1", self.dense1);
    visit("ln1", self.ln1);
    visit("dense2", self.dense2);
    visit("ln2", self.ln2);
    visit("weight_gen_dense", self.generator);
  }

  /// Takes the result of `compress`, which shares a matmul with Q, K and V.
  Tensor operator()(const Tensor& compressed, int64_t heads, const Linear& shared_generator) const;
};

/// [n, 64, width] -> [n, 64, width]
struct SelfAttention {
  Linear q;
  Linear k;
  Linear v;
  Linear output;
  std::optional<Smolgen> smolgen;
  int64_t heads;

  static void children(auto& self, auto&& visit) {
    visit("q", self.q);
    visit("k", self.k);
    visit("v", self.v);
    visit("output_dense", self.output);
    visit("smolgen", self.smolgen);
  }

  /// Returns the input of `output`, which the block joins with its residual.
  Tensor attend(const Tensor& x, const Linear* generator) const;
};

/// A post-norm transformer block: [n, 64, width] -> [n, 64, width].
struct EncoderBlock {
  struct Options {
    int64_t width;
    EncoderSpec sizes;
    Nonlinearity activation;  ///< The default activation for Smolgen.
    Nonlinearity ffn_activation;
    double alpha;
    double epsilon;

    /// Returns the options of the body's blocks.
    static Options of(const ModelSpec& model);
  };

  SelfAttention mha;
  LayerNorm ln1;
  FeedForward ffn;
  LayerNorm ln2;
  double alpha;

  static EncoderBlock create(const Options& options, int64_t index, const Initializer& init);

  static void children(auto& self, auto&& visit) {
    visit("mha", self.mha);
    visit("ln1", self.ln1);
    visit("ffn", self.ffn);
    visit("ln2", self.ln2);
  }

  /// `generator` is the first block's, or null without smolgen.
  Tensor operator()(const Tensor& x, const Linear* generator, TrainingPass* pass) const;
};

}  // namespace tabiya::leela
