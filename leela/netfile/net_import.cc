#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "proto/net.pb.h"
#include "tabiya/engine/base/error.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/netfile/layer_fields.h"
#include "tabiya/leela/netfile/layers.h"
#include "tabiya/leela/netfile/net_file.h"
#include "tabiya/leela/netfile/net_problems.h"
#include "tabiya/leela/netfile/net_reading.h"
#include "tabiya/leela/records/batch.h"
#include "tabiya/leela/records/input_format.h"
#include "tabiya/leela/util/gzip.h"
#include "tabiya/leela/util/messages.h"

namespace tabiya::leela {
namespace {

using pblczero::NetworkFormat;
using pblczero::Weights;

/// The newest lc0 whose fields are all in our schema.
constexpr std::tuple kSchemaVersion(0U, 33U);
constexpr std::string_view kMagicBytes("\x0d\xc0\x01\x00\x00", 5);

bool has_unknown_fields(const google::protobuf::Message& message) {
  bool is_found = !message.GetReflection()->GetUnknownFields(message).empty();
  for_each_value(message, [&](const FieldValue& value) {
    if (value.field->message_type() != nullptr)
      is_found = is_found || has_unknown_fields(value.message());
    return false;
  });
  return is_found;
}

void check_header(const pblczero::Net& message, const std::string& name) {
  const NetworkFormat& format = message.format().network_format();
  const pblczero::EngineVersion& version = message.min_version();
  if (message.has_onnx_model() || format.network() == NetworkFormat::NETWORK_ONNX) {
    throw Error(name + ": ONNX nets are not supported", "use the net that it was converted from");
  }
  if (!message.has_weights()) refuse_damaged(name, "the net has no weights, and may be cut short");
  // The versions of lc0 that we know ignore unknown fields, as we do. A later one may use them.
  if (std::tuple(version.major(), version.minor()) > kSchemaVersion && !is_fat_fritz(version) &&
      (has_unknown_fields(message.weights()) || !message.format().unknown_fields().empty())) {
    refuse_kind(name, fmt::format("the net is for lc0 {}.{}, and holds fields of an unknown kind",
                                  version.major(), version.minor()));
  }
  if (!format.unknown_fields().empty()) {
    refuse_kind(name, "the net's header has a setting of an unknown kind");
  }
  if (format.network() == NetworkFormat::NETWORK_UNKNOWN ||
      format.input() == NetworkFormat::INPUT_UNKNOWN) {
    refuse_damaged(name, "the net's header names no structure or no input format");
  }
}

/// Returns an empty body of the net's kind.
BodySpec body_of(const NetworkFormat& format, const Weights& weights, const std::string& name) {
  if (format.network() < NetworkFormat::NETWORK_ONNX) return TowerSpec();
  if (weights.residual_size() > 0) {
    refuse_kind(name, "nets with both residual and encoder blocks are not supported");
  }
  const bool is_dense = format.input_embedding() == NetworkFormat::INPUT_EMBEDDING_PE_DENSE;
  if (is_dense != (format.network() == NetworkFormat::NETWORK_ATTENTIONBODY_WITH_MULTIHEADFORMAT)) {
    refuse_kind(name, is_dense ? "the dense embedding is not supported with single heads"
                               : "several heads are supported only with the dense embedding");
  }
  if (!is_dense) return EarlyTransformerSpec();
  if (format.policy() != NetworkFormat::POLICY_ATTENTION ||
      format.value() != NetworkFormat::VALUE_WDL) {
    refuse_kind(name, fmt::format("the net's heads are {} and {}; with the dense embedding only "
                                  "POLICY_ATTENTION and VALUE_WDL are supported",
                                  NetworkFormat::PolicyFormat_Name(format.policy()),
                                  NetworkFormat::ValueFormat_Name(format.value())));
  }
  return TransformerSpec();
}

/// The heads that are there, by the name of their slot.
template <class Head>
std::vector<std::pair<std::string, Head*>> present_heads(google::protobuf::Message& heads,
                                                         std::span<const std::string_view> slots) {
  std::vector<std::pair<std::string, Head*>> present;
  const auto& reflection = *heads.GetReflection();
  for (const std::string_view slot : slots) {
    const auto* field = heads.GetDescriptor()->FindFieldByName(std::string(slot));
    if (!reflection.HasField(heads, field)) continue;
    present.emplace_back(slot, dynamic_cast<Head*>(reflection.MutableMessage(&heads, field)));
  }
  return present;
}

/// lc0 looks for a policy head's token layer in the head, then beside the heads, then in the body.
/// This leaves one of the model's two layouts: a layer in every head, or one beside them.
void settle_token_layers(Weights& weights) {
  Weights::PolicyHeads& shared = *weights.mutable_policy_heads();
  const auto inherit = [](auto& heir, const auto& owner) {
    if (heir.has_ip_pol_w() || !owner.has_ip_pol_w()) return;
    *heir.mutable_ip_pol_w() = owner.ip_pol_w();
    *heir.mutable_ip_pol_b() = owner.ip_pol_b();
  };
  inherit(shared, weights);
  const auto heads = present_heads<Weights::PolicyHead>(shared, kPolicySlots);
  if (std::ranges::none_of(heads, [](const auto& head) { return head.second->has_ip_pol_w(); })) {
    return;
  }
  for (const auto& head : heads) inherit(*head.second, shared);
  shared.clear_ip_pol_w();
}

void read_embedding(const Weights& weights, const std::string& name, TransformerSpec& body) {
  const Measure size(weights, name);
  body.embedding = {.dense_size = size("ip_emb_preproc_b", kSquares),
                    .embedding_size = size("ip_emb_b"),
                    .dff = size("ip_emb_ffn.dense1_b")};
}

void read_embedding(const Weights& weights, const std::string& name, EarlyTransformerSpec& body) {
  const Measure size(weights, name);
  body.embedding_size = size("ip_emb_b");
  body.has_gates = weights.has_ip_mult_gate() || weights.has_ip_add_gate();
  if (size("ip_emb_w", body.width()) == kPlanes) {
    refuse_kind(name, "the embedding has no position encoding, which lc0 needs too");
  }
}

/// Gives biases of 0 to the blocks whose Q, K and V have none, and returns whether there are any.
bool add_attention_biases(auto& blocks, int64_t width, const std::string& name) {
  bool has_added = false;
  for (Weights::EncoderLayer& block : blocks) {
    Weights::MHA& attention = *block.mutable_mha();
    const auto layers = {attention.mutable_q_b(), attention.mutable_k_b(), attention.mutable_v_b()};
    if (!std::ranges::all_of(layers, [](auto* bias) { return bias->params().empty(); })) continue;
    const std::vector<float> zeros(layer_size(attention.q_w(), name + ": layer q_w") / width);
    for (Weights::Layer* bias : layers) store_exactly(zeros, *bias);
    has_added = true;
  }
  return has_added;
}

using leela::read_body;  // The overload for a tower.

/// Reads either transformer.
void read_body(const NetworkFormat& format, Weights& weights, const std::string& name, auto& body,
               std::vector<std::string>& warnings) {
  read_embedding(weights, name, body);
  if (add_attention_biases(*weights.mutable_encoder(), body.width(), name)) {
    warnings.push_back(name + ": the attention has no biases for Q, K and V, so they start at 0");
  }
  const Measure size(weights, name);
  body.encoder = size.encoder("encoder", weights.encoder(), weights.headcount());
  if (!weights.has_smolgen_w()) return;
  body.encoder.smolgen =
      SmolgenSpec{.hidden_channels = size("encoder[0].mha.smolgen.compress", body.width()),
                  .hidden_size = size("encoder[0].mha.smolgen.dense1_b"),
                  .gen_size = size("encoder[0].mha.smolgen.dense2_b", body.encoder.heads),
                  .activation = nonlinearity_of(format.smolgen_activation())};
}

void read_heads(const NetworkFormat& format, Weights& weights, const std::string& name,
                ModelSpec& model) {
  settle_token_layers(weights);
  const Measure size(weights, name);
  const bool shared = weights.policy_heads().has_ip_pol_w();
  if (shared) model.shared_policy_embedding_size = size("policy_heads.ip_pol_b");
  for (const auto& [slot, head] :
       present_heads<Weights::PolicyHead>(*weights.mutable_policy_heads(), kPolicySlots)) {
    if (head->pol_encoder_size() > 0) {
      refuse_kind(name, "policy heads with encoder layers are supported only in a ResNet");
    }
    const std::string field = "policy_heads." + slot;
    model.policy_heads.push_back({.name = slot,
                                  .embedding_size = shared ? 0 : size(field + ".ip_pol_b"),
                                  .d_model = size(field + ".ip2_pol_b")});
  }
  for (const auto& [slot, head] :
       present_heads<Weights::ValueHead>(*weights.mutable_value_heads(), kValueSlots)) {
    const std::string field = "value_heads." + slot;
    model.value_heads.push_back(
        {.name = slot,
         .num_channels = size(field + ".ip_val_b"),
         .has_error_output = head->has_ip_val_err_w(),
         .num_categorical_buckets = head->has_ip_val_cat_w() ? size(field + ".ip_val_cat_b") : 0});
  }
  if (format.moves_left() == NetworkFormat::MOVES_LEFT_V1) {
    model.movesleft_heads.push_back(
        {.name = std::string(kMovesLeftSlots[0]), .num_channels = size("ip_mov_b")});
  }
}

ModelSpec read_model(pblczero::Net& message, const std::string& name,
                     std::vector<std::string>& warnings) {
  const NetworkFormat& format = message.format().network_format();
  Weights& weights = *message.mutable_weights();
  const Nonlinearity activation =
      format.default_activation() == NetworkFormat::DEFAULT_ACTIVATION_MISH ? Nonlinearity::kMish
                                                                            : Nonlinearity::kRelu;
  ModelSpec model = {.activation = activation,
                     .ffn_activation = activation,
                     .body = body_of(format, weights, name),
                     .input_format = static_cast<uint32_t>(format.input())};
  std::visit([&](auto& body) { read_body(format, weights, name, body, warnings); }, model.body);
  if (model.encoder() != nullptr)
    model.ffn_activation = nonlinearity_of(format.ffn_activation()).value_or(activation);
  if (model.has_single_heads()) {
    read_single_heads(format, weights, name, model);
  } else {
    read_heads(format, weights, name, model);
  }
  return model;
}

NamedTensors read_parameters(const Weights& weights, const ModelSpec& model,
                             const std::string& name) {
  const NamedTensors outline = parameter_outline(model);
  NamedTensors parameters;
  for (const auto& [path, field] : layer_fields(model)) {
    if (!outline.contains(path)) continue;
    Tensor parameter =
        decode_layer(layer_at(weights, field), outline.at(path).shape(), name + ": layer " + field);
    if (path == input_kernel_of(model) && !InputFormat{model.input_format}.scales_rule50()) {
      each_counter_weight(parameter.mutable_values<float>(), parameter.shape(),
                          [](float& weight) { weight *= kCounterScale; });
    }
    if (!all_finite(parameter.values<float>())) {
      refuse_damaged(name, "layer " + field + " holds NaN or infinite values");
    }
    parameters.emplace(path, std::move(parameter));
  }
  return parameters;
}

}  // namespace

void upgrade_header(pblczero::Net& message) {
  const bool has_header = message.format().has_network_format();
  NetworkFormat& format = *message.mutable_format()->mutable_network_format();
  const Weights& weights = message.weights();
  if (!has_header) format.set_input(NetworkFormat::INPUT_CLASSICAL_112_PLANE);
  if (!has_header || format.network() == NetworkFormat::NETWORK_CLASSICAL ||
      format.network() == NetworkFormat::NETWORK_SE) {
    format.set_network(
        NetworkFormat::NETWORK_SE_WITH_HEADFORMAT);  // The blocks show whether they have SE.
    format.set_policy(NetworkFormat::POLICY_CLASSICAL);
    format.set_value(NetworkFormat::VALUE_CLASSICAL);
  }
  if (format.network() == NetworkFormat::NETWORK_SE_WITH_HEADFORMAT && weights.encoder_size() > 0) {
    format.set_network(NetworkFormat::NETWORK_ATTENTIONBODY_WITH_HEADFORMAT);
    if (weights.has_smolgen_w()) {
      format.set_ffn_activation(NetworkFormat::ACTIVATION_RELU_2);
      format.set_smolgen_activation(NetworkFormat::ACTIVATION_SWISH);
    }
  } else if (format.network() == NetworkFormat::NETWORK_AB_LEGACY_WITH_MULTIHEADFORMAT) {
    format.set_network(NetworkFormat::NETWORK_ATTENTIONBODY_WITH_MULTIHEADFORMAT);
  }
  if (format.network() == NetworkFormat::NETWORK_ATTENTIONBODY_WITH_HEADFORMAT &&
      weights.has_policy_heads() && weights.has_value_heads()) {
    format.set_network(NetworkFormat::NETWORK_ATTENTIONBODY_WITH_MULTIHEADFORMAT);
    format.set_input_embedding(NetworkFormat::INPUT_EMBEDDING_PE_DENSE);
  }
}

bool is_fat_fritz(const pblczero::EngineVersion& version) {
  return version.major() == 97 && version.minor() == 98 && version.patch() == 99;
}

pblczero::Net read_net_message(const std::filesystem::path& path) {
  const std::string& name = path.native();
  const std::string file = read_file(path, kMaxNetBytes);
  InflateBuffer buffer;
  const std::string_view bytes = is_gzip(file) ? gunzip(file, name, kMaxNetBytes, buffer) : file;
  if (bytes.empty()) refuse_damaged(name, "the file is empty");
  if (is_text_weights(bytes)) return parse_text_weights(bytes, name);

  check_field_counts(bytes, name);
  pblczero::Net message;
  const bool parsed = message.ParsePartialFromArray(bytes.data(), static_cast<int>(bytes.size()));
  if (!parsed && bytes.starts_with(kMagicBytes)) {
    refuse_damaged(name, "the net is cut short or damaged");
  }
  if (!parsed || message.magic() != kNetMagic) {
    throw Error(name + ": not an lc0 net: it lacks the magic number",
                "check that this is the right file");
  }
  return message;
}

LoadedNet load_net(const std::filesystem::path& path) {
  return import_net(read_net_message(path), path.native());
}

uint32_t input_format_of_net(const std::filesystem::path& path) {
  pblczero::Net message = read_net_message(path);
  upgrade_header(message);
  check_header(message, path.native());
  return message.format().network_format().input();
}

LoadedNet import_net(pblczero::Net message, const std::string& name) {
  upgrade_header(message);
  check_header(message, name);

  LoadedNet loaded;
  Net& net = loaded.net;
  net.model = read_model(message, name, loaded.warnings);
  net.parameters = read_parameters(message.weights(), net.model, name);
  net.step = message.training_params().training_steps();
  if (const float temperature = message.human_temperature();
      message.has_human_temperature() && std::isfinite(temperature) && temperature >= 0) {
    net.human_level = {temperature,
                       std::clamp<int64_t>(message.human_nodes(), 1, HumanLevel::kMaxNodes)};
  }
  const pblczero::EngineVersion& version = message.min_version();
  loaded.min_version = {version.major(), version.minor(), version.patch()};
  loaded.license = message.license();

  if (net.model.embedding() == nullptr) return loaded;
  const auto gate = net.parameters.at(std::string(kMultiplyingGate)).values<float>();
  net.model.embedding()->has_signed_gate = std::ranges::min(gate) < 0;
  return loaded;
}

}  // namespace tabiya::leela
