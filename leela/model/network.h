#pragma once

#include <optional>
#include <set>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

#include "tabiya/engine/tree/dict.h"
#include "tabiya/engine/tree/tree.h"
#include "tabiya/leela/model/single_heads.h"
#include "tabiya/leela/records/batch.h"

namespace tabiya::leela {

/// The network's outputs, keyed by head name.
struct Outputs {
  Dict<Tensor> policy;
  Dict<ValueOutput> value;
  Dict<Tensor> movesleft;
  /// On request, the tokens after the embedding and after each block.
  Dict<Tensor> body;

  static void children(auto& self, auto&& visit) {
    visit("policy", self.policy);
    visit("value", self.value);
    visit("movesleft", self.movesleft);
    visit("body", self.body);
  }
};

/// The body of lczero-training's transformer. The first block holds Smolgen's generator.
struct Transformer {
  Embedding embedding;
  std::vector<EncoderBlock> blocks;

  static void children(auto& self, auto&& visit) {
    visit("embedding", self.embedding);
    visit("encoders", under("encoders", under("layers", self.blocks)));
  }
};

/// The heads of a Transformer, which may have any number of each kind.
struct NamedHeads {
  std::optional<Linear> shared_policy_tokens;
  Dict<PolicyHead> policy;
  Dict<ValueHead> value;
  Dict<MovesLeftHead> movesleft;

  static void children(auto& self, auto&& visit) {
    visit("policy_embedding_shared", self.shared_policy_tokens);
    visit("policy_heads", self.policy);
    visit("value_heads", self.value);
    visit("movesleft_heads", self.movesleft);
  }
};

/// A network with any of the supported bodies. Only a tower mixes positions, and only in training;
/// otherwise a batch may be split anywhere. Its leaves are the parameters and the batch norms'
/// statistics.
struct Network {
  enum class Keep : uint8_t { kHeads, kBodyToo };

  std::variant<Transformer, EarlyTransformer, Tower> body;
  std::variant<NamedHeads, SingleHeads> heads;
  ModelSpec spec;

  /// Without a key, the parameters have shapes but no storage. See Initializer.
  static Network create(const ModelSpec& model, std::optional<RandomKey> key);
  /// Builds a network with these weights, which stay on their own device. Its constants go to
  /// `device`.
  static Network from(const ModelSpec& model, const NamedTensors& parameters, Device device = {});

  Device device() const;
  bool has_batch_norms() const { return std::holds_alternative<Tower>(body); }
  /// Returns the paths of the leaves that are not trained, such as batch norms' moving means.
  std::set<std::string> statistics() const;
  /// Folds each batch norm into its convolution. The network can then only be evaluated.
  void fold_batch_norms();

  static void children(auto& self, auto&& visit) {
    const auto visit_children = [&](auto& part) {
      std::remove_cvref_t<decltype(part)>::children(part, visit);
    };
    std::visit(visit_children, self.body);
    std::visit(visit_children, self.heads);
  }

  /// The batch must be on the network's device.
  Outputs operator()(const Batch& batch, Keep keep = Keep::kHeads,
                     TrainingPass* pass = nullptr) const;
};

}  // namespace tabiya::leela
