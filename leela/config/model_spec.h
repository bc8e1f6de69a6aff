#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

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

  friend bool operator==(const EmbeddingSpec&, const EmbeddingSpec&) = default;
};

struct EncoderSpec {
  int64_t num_blocks = 0;
  int64_t dff = 0;
  int64_t d_model = 0;
  int64_t heads = 0;
  std::optional<SmolgenSpec> smolgen;

  friend bool operator==(const EncoderSpec&, const EncoderSpec&) = default;
};

struct PolicyHeadSpec {
  std::string name;
  int64_t embedding_size = 0;  ///< 0 when the heads share their token layer.
  int64_t d_model = 0;

  friend bool operator==(const PolicyHeadSpec&, const PolicyHeadSpec&) = default;
};

struct ValueHeadSpec {
  std::string name;
  int64_t num_channels = 0;
  bool has_error_output = false;
  int64_t num_categorical_buckets = 0;

  friend bool operator==(const ValueHeadSpec&, const ValueHeadSpec&) = default;
};

struct MovesLeftHeadSpec {
  std::string name;
  int64_t num_channels = 0;

  friend bool operator==(const MovesLeftHeadSpec&, const MovesLeftHeadSpec&) = default;
};

/// A validated transformer, from a config or from a net. Names are those of the config's fields.
struct ModelSpec {
  DType compute_dtype = DType::kF32;
  Nonlinearity activation = Nonlinearity::kMish;
  Nonlinearity ffn_activation = Nonlinearity::kMish;
  EmbeddingSpec embedding;
  EncoderSpec encoder;
  int64_t shared_policy_embedding_size = 0;  ///< 0 when each head has its own token layer.
  std::vector<PolicyHeadSpec> policy_heads;
  std::vector<ValueHeadSpec> value_heads;
  std::vector<MovesLeftHeadSpec> movesleft_heads;

  friend bool operator==(const ModelSpec&, const ModelSpec&) = default;
};

}  // namespace tabiya::leela
