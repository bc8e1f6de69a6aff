#pragma once

// Each head reads the last block's tokens, [n, 64, width], and gives f32 outputs.

#include <optional>

#include "tabiya/leela/model/layers.h"

namespace tabiya::leela {

/// The indices at which the policy head finds each move's logit.
struct PolicyMap {
  Tensor pairs;       ///< For each move, 64 * from + to.
  Tensor promotions;  ///< For each promotion, 3 * to file + piece. They are the last moves.
  Tensor zero;        ///< The offset of every other move.

  static PolicyMap on(Device device);
};

/// Scores a move by how its origin attends to its target: -> [n, 1858] logits.
struct PolicyHead {
  std::optional<Linear> tokens;  ///< It is absent when the heads share a token layer.
  Linear q;
  Linear k;
  Linear promotion;
  Nonlinearity activation;
  PolicyMap map;  ///< A constant on the weights' device, so children() omits it.

  static PolicyHead create(const ModelSpec& model, const PolicyHeadSpec& spec,
                           const Initializer& init);

  static void children(auto& self, auto&& visit) {
    visit("tokens", self.tokens);
    visit("q", self.q);
    visit("k", self.k);
    visit("promotion_dense", self.promotion);
  }

  /// Without a token layer of its own, it takes the shared layer's output.
  Tensor operator()(const Tensor& x) const;
};

/// Summarizes the board for the value and moves-left heads: -> [n, 128].
struct BoardSummary {
  static constexpr int64_t kWidth = kUsualHiddenSize;

  Linear embed;
  Linear dense1;
  Nonlinearity activation;

  static BoardSummary create(const ModelSpec& model, int64_t channels, const Initializer& init);

  static void children(auto& self, auto&& visit) {
    visit("embed", self.embed);
    visit("dense1", self.dense1);
  }

  Tensor operator()(const Tensor& x) const;
};

struct ValueOutput {
  Tensor wdl;          ///< [n, 3] logits of win, draw and loss.
  Tensor error;        ///< [n, 1] in (0, 1), or undefined.
  Tensor categorical;  ///< [n, buckets] logits, or undefined.
  Tensor score;        ///< [n, 1] in (-1, 1). A scalar head has only this.

  static void children(auto& self, auto&& visit) {
    visit("wdl", self.wdl);
    visit("error", self.error);
    visit("categorical", self.categorical);
    visit("score", self.score);
  }
};

struct ValueHead {
  BoardSummary summary;
  Linear wdl;
  std::optional<Linear> error;
  std::optional<Linear> categorical;

  static ValueHead create(const ModelSpec& model, const ValueHeadSpec& spec,
                          const Initializer& init);

  static void children(auto& self, auto&& visit) {
    BoardSummary::children(self.summary, visit);
    visit("wdl", self.wdl);
    visit("error", self.error);
    visit("categorical", self.categorical);
  }

  ValueOutput operator()(const Tensor& x) const;
};

/// Predicts the plies left: -> [n, 1].
struct MovesLeftHead {
  BoardSummary summary;
  Linear out;

  static MovesLeftHead create(const ModelSpec& model, const MovesLeftHeadSpec& spec,
                              const Initializer& init);

  static void children(auto& self, auto&& visit) {
    BoardSummary::children(self.summary, visit);
    visit("out", self.out);
  }

  Tensor operator()(const Tensor& x) const { return out(summary(x), Activation::kRelu); }
};

}  // namespace tabiya::leela
