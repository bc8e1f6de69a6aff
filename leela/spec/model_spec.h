#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "tabiya/engine/nn/batch_norm.h"
#include "tabiya/engine/tensor/dtype.h"

namespace tabiya::leela {

/// The numbers are those of lc0's net format.
enum class Nonlinearity : uint8_t {
  kMish = 1,
  kRelu,
  kNone,
  kTanh,
  kSigmoid,
  kSelu,
  kSwish,
  kReluSquared,
  kSoftmax,  ///< Over the last axis.
};

/// In a config and in a net, 0 stands for the model's main activation.
inline std::optional<Nonlinearity> nonlinearity_of(int number) {
  return number == 0 ? std::nullopt : std::optional(static_cast<Nonlinearity>(number));
}

struct SmolgenSpec {
  int64_t hidden_channels = 0;
  int64_t hidden_size = 0;
  int64_t gen_size = 0;
  std::optional<Nonlinearity> activation;  ///< Absent: the model's.

  friend bool operator==(const SmolgenSpec&, const SmolgenSpec&) = default;
};

struct EmbeddingSpec {
  int64_t dense_size = 0;
  int64_t embedding_size = 0;
  int64_t dff = 0;
  bool has_signed_gate = false;  ///< Otherwise the multiplying gate's negative entries count as 0.

  friend bool operator==(const EmbeddingSpec&, const EmbeddingSpec&) = default;
};

struct EncoderSpec {
  int64_t num_blocks = 0;
  int64_t dff = 0;
  int64_t d_model = 0;
  int64_t heads = 0;
  std::optional<SmolgenSpec> smolgen;

  std::optional<Nonlinearity> smolgen_activation() const {
    return smolgen ? smolgen->activation : std::nullopt;
  }
  friend bool operator==(const EncoderSpec&, const EncoderSpec&) = default;
};

/// The body of lczero-training's transformer.
struct TransformerSpec {
  EmbeddingSpec embedding;
  EncoderSpec encoder;

  static constexpr bool kHasSingleHeads = false;
  int64_t width() const { return embedding.embedding_size; }
  int64_t depth() const { return encoder.num_blocks; }
  friend bool operator==(const TransformerSpec&, const TransformerSpec&) = default;
};

/// The body of the TensorFlow trainer's transformer.
struct EarlyTransformerSpec {
  int64_t embedding_size = 0;
  bool has_gates = true;
  EncoderSpec encoder;

  static constexpr bool kHasSingleHeads = true;
  int64_t width() const { return embedding_size; }
  int64_t depth() const { return encoder.num_blocks; }
  friend bool operator==(const EarlyTransformerSpec&, const EarlyTransformerSpec&) = default;
};

/// The body of a ResNet.
struct TowerSpec {
  int64_t filters = 0;
  int64_t num_blocks = 0;
  int64_t se_channels = 0;  ///< 0 without squeeze-excitation.
  bool all_gammas = false;  ///< Otherwise only the input's norm and each block's second have one.
  // These matter only in training.
  int64_t num_batch_splits = 1;
  int64_t virtual_batch_size = 0;
  std::optional<Renorm> renorm;

  static constexpr bool kHasSingleHeads = true;
  int64_t width() const { return filters; }
  int64_t depth() const { return num_blocks; }
  friend bool operator==(const TowerSpec&, const TowerSpec&) = default;
};

/// Only a tower has the last two.
enum class PolicyKind : uint8_t { kAttention, kConvolution, kClassical };

/// The width of the dense layer in a value or moves-left head. Only the older bodies may differ.
inline constexpr int64_t kUsualHiddenSize = 128;

struct PolicyHeadSpec {
  std::string name;
  int64_t embedding_size = 0;  ///< 0 when the heads share their token layer.
  int64_t d_model = 0;
  PolicyKind kind = PolicyKind::kAttention;
  int64_t num_channels = 0;  ///< For kClassical.
  EncoderSpec encoder;       ///< Within a tower's attention head. It may have no blocks.

  friend bool operator==(const PolicyHeadSpec&, const PolicyHeadSpec&) = default;
};

struct ValueHeadSpec {
  std::string name;
  int64_t num_channels = 0;
  bool has_error_output = false;
  int64_t num_categorical_buckets = 0;
  bool is_scalar = false;  ///< One number in place of win, draw and loss; for the older bodies.
  int64_t hidden_size = kUsualHiddenSize;

  friend bool operator==(const ValueHeadSpec&, const ValueHeadSpec&) = default;
};

struct MovesLeftHeadSpec {
  std::string name;
  int64_t num_channels = 0;
  int64_t hidden_size = kUsualHiddenSize;

  friend bool operator==(const MovesLeftHeadSpec&, const MovesLeftHeadSpec&) = default;
};

/// Code that differs by body has an overload for each, and calls it with std::visit.
using BodySpec = std::variant<TransformerSpec, EarlyTransformerSpec, TowerSpec>;

/// A validated model, from a config or from a net. Names are those of the config's fields.
struct ModelSpec {
  DType compute_dtype = DType::kF32;
  Nonlinearity activation = Nonlinearity::kMish;
  Nonlinearity ffn_activation = Nonlinearity::kMish;
  BodySpec body;
  int64_t shared_policy_embedding_size = 0;  ///< 0 when each head has its own token layer.
  std::vector<PolicyHeadSpec> policy_heads;
  std::vector<ValueHeadSpec> value_heads;
  std::vector<MovesLeftHeadSpec> movesleft_heads;
  uint32_t input_format = 1;
  float dropout_rate = 0;

  // These return null if the model has no such part.
  const TowerSpec* tower() const { return std::get_if<TowerSpec>(&body); }
  TowerSpec* tower() { return std::get_if<TowerSpec>(&body); }
  const EmbeddingSpec* embedding() const {
    return has_single_heads() ? nullptr : &std::get<TransformerSpec>(body).embedding;
  }
  const EncoderSpec* encoder() const {
    if (const auto* early = std::get_if<EarlyTransformerSpec>(&body)) return &early->encoder;
    return has_single_heads() ? nullptr : &std::get<TransformerSpec>(body).encoder;
  }
  EmbeddingSpec* embedding() {
    return const_cast<EmbeddingSpec*>(std::as_const(*this).embedding());
  }
  EncoderSpec* encoder() { return const_cast<EncoderSpec*>(std::as_const(*this).encoder()); }

  /// The number of features for each square.
  int64_t width() const {
    return std::visit([](const auto& held) { return held.width(); }, body);
  }
  int64_t depth() const {
    return std::visit([](const auto& held) { return held.depth(); }, body);
  }
  /// The older bodies have the heads "vanilla" and "winner", may have "main", and have no others.
  bool has_single_heads() const {
    return std::visit([](const auto& held) { return held.kHasSingleHeads; }, body);
  }
  bool has_signed_gate() const { return embedding() != nullptr && embedding()->has_signed_gate; }
  /// It does nothing to a body that has no such gate.
  void set_signed_gate(bool is_signed) {
    if (embedding() != nullptr) embedding()->has_signed_gate = is_signed;
  }
  /// A training batch's size must be a multiple of this.
  int64_t batch_multiple() const {
    if (tower() == nullptr) return 1;
    return tower()->num_batch_splits * std::max<int64_t>(tower()->virtual_batch_size, 1);
  }

  friend bool operator==(const ModelSpec&, const ModelSpec&) = default;
};

}  // namespace tabiya::leela
