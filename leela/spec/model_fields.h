#pragma once

// Lists the fields of a ModelSpec under their names in a config. Reading a config, writing one and
// comparing two models all walk this list. `visit_fields(spec, visitor)` calls:
//
//   visitor.value(name, member, rules)   for a number, flag, enum or string
//   visitor.section(name, member)        for a struct that has a list of its own
//   visitor.heads(name, member)          for a vector of heads
//
// A name with dots is a path. Only the fields of the model's own body are visited.

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "tabiya/leela/spec/model_spec.h"

namespace tabiya::leela {

// These are far above any net that can be trained, and low enough that no element count overflows.
inline constexpr int64_t kMaxLayerWidth = 1 << 16;
inline constexpr int64_t kMaxConfigBlocks = 1024;
inline constexpr int64_t kMaxBatchSplits = 1 << 20;

struct FieldRules {
  enum class Zero : uint8_t { kRefused, kAllowed, kAllowedIfExplicit };
  enum class Use : uint8_t {
    kCompared,      ///< Models that differ in the field cannot share weights.
    kNotCompared,   ///< The field is only written in the model's text.
    kTrainingOnly,  ///< The field is neither written nor compared.
  };

  /// The limits of a size in a config.
  int64_t max = kMaxLayerWidth;
  Zero zero = Zero::kRefused;
  Use use = Use::kCompared;
  /// A comparison shows this value as "absent".
  int64_t absent = 0;
  /// Whether the model's text has the field even when its value is the schema's default.
  bool is_always_written = false;
};

/// `T` is `Spec` or `const Spec`.
template <class T, class Spec>
concept MaybeConst = std::same_as<std::remove_const_t<T>, Spec>;

void visit_fields(MaybeConst<SmolgenSpec> auto& smolgen, auto&& visitor) {
  visitor.value("hidden_channels", smolgen.hidden_channels, {});
  visitor.value("hidden_size", smolgen.hidden_size, {});
  visitor.value("gen_size", smolgen.gen_size, {});
  visitor.value("activation", smolgen.activation, {});
}

void visit_fields(MaybeConst<EncoderSpec> auto& encoder, auto&& visitor) {
  visitor.value("num_blocks", encoder.num_blocks, {.max = kMaxConfigBlocks});
  visitor.value("dff", encoder.dff, {});
  visitor.value("d_model", encoder.d_model, {});
  visitor.value("heads", encoder.heads, {});
  if (encoder.smolgen) visitor.section("smolgen", *encoder.smolgen);
}

void visit_fields(MaybeConst<EmbeddingSpec> auto& embedding, auto&& visitor) {
  visitor.value("dense_size", embedding.dense_size, {});
  visitor.value("embedding_size", embedding.embedding_size, {});
  visitor.value("dff", embedding.dff, {});
  visitor.value("signed_gate", embedding.has_signed_gate, {});
}

void visit_fields(MaybeConst<Renorm> auto& renorm, auto&& visitor) {
  using enum FieldRules::Use;
  visitor.value("max_r", renorm.max_r, {.use = kTrainingOnly});
  visitor.value("max_d", renorm.max_d, {.use = kTrainingOnly});
  visitor.value("momentum", renorm.momentum, {.use = kTrainingOnly});
}

void visit_fields(MaybeConst<TowerSpec> auto& tower, auto&& visitor) {
  using enum FieldRules::Use;
  using enum FieldRules::Zero;
  visitor.value("filters", tower.filters, {});
  visitor.value("num_blocks", tower.num_blocks,
                {.max = kMaxConfigBlocks, .zero = kAllowedIfExplicit, .is_always_written = true});
  visitor.value("se_channels", tower.se_channels, {.zero = kAllowed, .is_always_written = true});
  visitor.value("all_gammas", tower.all_gammas, {});
  visitor.value("num_batch_splits", tower.num_batch_splits,
                {.max = kMaxBatchSplits, .use = kTrainingOnly});
  visitor.value("virtual_batch_size", tower.virtual_batch_size,
                {.zero = kAllowed, .use = kTrainingOnly});
  if (tower.renorm) visitor.section("renorm", *tower.renorm);
}

void visit_fields(MaybeConst<PolicyHeadSpec> auto& head, auto&& visitor) {
  visitor.value("name", head.name, {.use = FieldRules::Use::kNotCompared});
  visitor.value("kind", head.kind, {});
  if (head.kind == PolicyKind::kClassical) visitor.value("num_channels", head.num_channels, {});
  if (head.kind != PolicyKind::kAttention) return;
  visitor.value("embedding_size", head.embedding_size, {});
  visitor.value("d_model", head.d_model, {});
  if (head.encoder.num_blocks > 0) visitor.section("encoder", head.encoder);
}

void visit_fields(MaybeConst<ValueHeadSpec> auto& head, auto&& visitor) {
  visitor.value("name", head.name, {.use = FieldRules::Use::kNotCompared});
  visitor.value("num_channels", head.num_channels, {});
  visitor.value("has_error_output", head.has_error_output, {});
  visitor.value("num_categorical_buckets", head.num_categorical_buckets,
                {.zero = FieldRules::Zero::kAllowed});
  visitor.value("scalar", head.is_scalar, {});
  visitor.value("hidden_size", head.hidden_size, {.absent = kUsualHiddenSize});
}

void visit_fields(MaybeConst<MovesLeftHeadSpec> auto& head, auto&& visitor) {
  visitor.value("name", head.name, {.use = FieldRules::Use::kNotCompared});
  visitor.value("num_channels", head.num_channels, {});
  visitor.value("hidden_size", head.hidden_size, {.absent = kUsualHiddenSize});
}

// A body's fields lie directly in the model's section.

void visit_body(MaybeConst<TransformerSpec> auto& body, auto& model, auto&& visitor) {
  visitor.value("defaults.ffn_activation", model.ffn_activation, {});
  visitor.section("encoder", body.encoder);
  visitor.section("embedding", body.embedding);
  visitor.value("shared_policy_embedding_size", model.shared_policy_embedding_size, {});
}

void visit_body(MaybeConst<EarlyTransformerSpec> auto& body, auto& model, auto&& visitor) {
  visitor.value("defaults.ffn_activation", model.ffn_activation, {});
  visitor.section("encoder", body.encoder);
  visitor.value("early_embedding.embedding_size", body.embedding_size, {});
  visitor.value("early_embedding.gates", body.has_gates, {.absent = 1});
}

void visit_body(MaybeConst<TowerSpec> auto& body, auto& /*model*/, auto&& visitor) {
  visitor.section("residual_tower", body);
}

void visit_fields(MaybeConst<ModelSpec> auto& model, auto&& visitor) {
  using enum FieldRules::Use;
  visitor.value("defaults.compute_dtype", model.compute_dtype, {.use = kNotCompared});
  visitor.value("defaults.activation", model.activation, {});
  std::visit([&](auto& body) { visit_body(body, model, visitor); }, model.body);
  visitor.heads("policy_head", model.policy_heads);
  visitor.heads("value_head", model.value_heads);
  visitor.heads("movesleft_head", model.movesleft_heads);
  visitor.value("input_format", model.input_format, {});
  visitor.value("dropout_rate", model.dropout_rate, {.use = kTrainingOnly});
}

}  // namespace tabiya::leela
