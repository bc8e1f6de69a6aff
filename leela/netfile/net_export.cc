#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "proto/net.pb.h"
#include "tabiya/engine/base/error.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/netfile/layer_fields.h"
#include "tabiya/leela/netfile/layers.h"
#include "tabiya/leela/netfile/net_file.h"
#include "tabiya/leela/netfile/net_problems.h"
#include "tabiya/leela/netfile/net_reading.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/records/input_format.h"
#include "tabiya/leela/util/endings.h"
#include "tabiya/leela/util/gzip.h"

namespace tabiya::leela {
namespace {

using pblczero::NetworkFormat;

constexpr const char* kUseSafetensors = "save the weights as .safetensors";

void check_exportable(const Net& net) {
  for (const NetProblem& problem : net_problems(net.model)) {
    if (problem.severity != NetProblem::Severity::kInexpressible) continue;
    throw Error(fmt::format("cannot write a net: model.{}: {}", problem.field, problem.cause),
                fmt::format("{}, or {}", problem.fix, kUseSafetensors));
  }
  if (net.step < 0 || net.step > UINT32_MAX) {
    throw Error(fmt::format("cannot write a net: step {} is not in the format's range, 0 to {}",
                            net.step, UINT32_MAX),
                kUseSafetensors);
  }
  const std::vector<std::string> lines = differences(parameter_outline(net.model), net.parameters);
  if (!lines.empty()) throw std::invalid_argument("encode_net: " + lines.front());
}

NetworkFormat::ActivationFunction function_of(std::optional<Nonlinearity> activation) {
  return activation ? static_cast<NetworkFormat::ActivationFunction>(*activation)
                    : NetworkFormat::ACTIVATION_DEFAULT;
}

uint32_t min_minor_version(const ModelSpec& model) {
  if (model.tower() == nullptr) return model.has_single_heads() ? 30 : 31;
  if (model.activation == Nonlinearity::kMish ||
      model.policy_heads.front().kind == PolicyKind::kAttention)
    return 29;
  const InputFormat format = {model.input_format};
  return format.keeps_only_repetitions() ? 27
         : format.scales_rule50()        ? 26
         : format.names_castling_rooks() ? 25
                                         : 21;
}

void write_structure(const TransformerSpec& /*body*/, NetworkFormat& format) {
  format.set_network(NetworkFormat::NETWORK_ATTENTIONBODY_WITH_MULTIHEADFORMAT);
  format.set_input_embedding(NetworkFormat::INPUT_EMBEDDING_PE_DENSE);
}

void write_structure(const EarlyTransformerSpec& /*body*/, NetworkFormat& format) {
  format.set_network(NetworkFormat::NETWORK_ATTENTIONBODY_WITH_HEADFORMAT);
}

void write_structure(const TowerSpec& body, NetworkFormat& format) {
  format.set_network(body.se_channels > 0 ? NetworkFormat::NETWORK_SE_WITH_HEADFORMAT
                                          : NetworkFormat::NETWORK_CLASSICAL_WITH_HEADFORMAT);
}

void write_format(const ModelSpec& model, NetworkFormat& format) {
  const bool is_older = model.has_single_heads();
  const bool is_scalar = is_older && model.value_heads.front().is_scalar;
  const PolicyKind policy = is_older ? model.policy_heads.front().kind : PolicyKind::kAttention;
  format.set_input(static_cast<NetworkFormat::InputFormat>(model.input_format));
  format.set_output(is_scalar ? NetworkFormat::OUTPUT_CLASSICAL : NetworkFormat::OUTPUT_WDL);
  std::visit([&](const auto& body) { write_structure(body, format); }, model.body);
  format.set_policy(policy == PolicyKind::kAttention     ? NetworkFormat::POLICY_ATTENTION
                    : policy == PolicyKind::kConvolution ? NetworkFormat::POLICY_CONVOLUTION
                                                         : NetworkFormat::POLICY_CLASSICAL);
  format.set_value(is_scalar ? NetworkFormat::VALUE_CLASSICAL : NetworkFormat::VALUE_WDL);
  format.set_moves_left(
      std::ranges::count(model.movesleft_heads, kMovesLeftSlots[0], &MovesLeftHeadSpec::name) > 0
          ? NetworkFormat::MOVES_LEFT_V1
          : NetworkFormat::MOVES_LEFT_NONE);
  format.set_default_activation(model.activation == Nonlinearity::kMish
                                    ? NetworkFormat::DEFAULT_ACTIVATION_MISH
                                    : NetworkFormat::DEFAULT_ACTIVATION_RELU);
  if (model.encoder() == nullptr) return;
  format.set_smolgen_activation(function_of(model.encoder()->smolgen_activation()));
  format.set_ffn_activation(model.ffn_activation == model.activation
                                ? NetworkFormat::ACTIVATION_DEFAULT
                                : function_of(model.ffn_activation));
}

/// Returns a parameter's values as lc0 needs them, still in the parameter's layout.
std::vector<float> values_of(const ModelSpec& model, const std::string& path,
                             const Tensor& parameter) {
  std::vector<float> values = parameter.to_vector<float>();
  const auto [low, high] = std::ranges::minmax(values);
  if (!all_finite(values) || !std::isfinite(high - low)) {
    throw Error("cannot write a net: " + path + " holds NaN, infinite or huge values",
                "use weights from before the training diverged");
  }
  if (path == input_kernel_of(model) && !InputFormat{model.input_format}.scales_rule50()) {
    each_counter_weight(values, parameter.shape(), [](float& weight) { weight /= kCounterScale; });
  } else if (path == kMultiplyingGate && !model.has_signed_gate()) {
    for (float& value : values) value = std::max(0.0F, value);
  }
  return values;
}

void write_figures(const NetFigures& figures, pblczero::TrainingParams& params) {
  params.set_learning_rate(figures.rate);
  if (!figures.test) return;
  params.set_mse_loss(static_cast<float>(figures.test->mse_loss));
  params.set_policy_loss(static_cast<float>(figures.test->policy_loss));
  params.set_accuracy(static_cast<float>(figures.test->policy_accuracy));
}

/// The version of text weights that holds the model.
int text_version(const ModelSpec& model) {
  if (model.tower() != nullptr && model.input_format == 1 &&
      model.activation == Nonlinearity::kRelu && model.movesleft_heads.empty()) {
    const PolicyKind policy = model.policy_heads.front().kind;
    const bool has_se = model.tower()->se_channels > 0;
    if (policy == PolicyKind::kClassical) return has_se ? 3 : 2;
    if (policy == PolicyKind::kConvolution && has_se) return 4;
  }
  throw Error(
      "cannot write text weights: they hold only a ResNet with RELU, input format 1, no moves-left "
      "head, "
      "and the classical policy or, with squeeze-excitation, the convolution policy",
      "end the name in .pb.gz");
}

/// Layers keyed by field, with their axes in the file's order.
using Layers = std::map<std::string, Tensor>;

/// Version 2 has no gammas or betas: they move into the filters and a bias.
void fold_norms(Layers& layers) {
  for (const auto& [field, gamma] : Layers(layers)) {
    if (!field.ends_with(".bn_gammas")) continue;
    const std::string block = field.substr(0, field.rfind('.') + 1);
    Tensor& filters = layers.at(block + "weights");
    filters = filters * reshape(gamma, {-1, 1, 1, 1});
    layers.at(block + "bn_means") = layers.at(block + "bn_means") * gamma;
    layers[block + "biases"] =
        layers.at(block + "bn_betas") * sqrt(layers.at(block + "bn_stddivs") + BatchNorm::kEpsilon);
  }
}

/// Only a batch norm's gamma may be absent.
Tensor parameter_of(const Net& net, const std::string& path) {
  if (net.parameters.contains(path)) return net.parameters.at(path);
  return Tensor::full(net.parameters.at(path.substr(0, path.rfind('/')) + "/beta").shape(), 1);
}

bool names_text(const std::filesystem::path& path) {
  return weights_kind(path) == WeightsKind::kText;
}

}  // namespace

Lc0Version min_lc0_version(const ModelSpec& model) { return {0, min_minor_version(model), 0}; }

std::string version_text(const Lc0Version& version) {
  return fmt::format("{}", fmt::join(std::span(version).first(version[2] == 0 ? 2 : 3), "."));
}

std::optional<std::string> fp16_warning(const std::filesystem::path& file, const Net& net) {
  if (!fits_net_format(net.model)) return std::nullopt;
  for (const auto& [path, field] : layer_fields(net.model)) {
    if (!net.parameters.contains(path)) continue;
    auto warning = fp16_warning(file, field, net.parameters.at(path).to_vector<float>());
    if (warning) return warning;
  }
  return std::nullopt;
}

std::vector<std::string> net_warnings(const std::filesystem::path& file, const Net& net) {
  if (is_safetensors(file)) {
    if (!net.model.has_signed_gate()) return {};
    return {file.string() +
            ": the file does not record that the multiplying gate is signed\n  fix: load it with a "
            "config that sets model.embedding.signed_gate: true"};
  }
  if (names_text(file)) {
    return {file.string() +
            ": lc0 no longer loads text weights\n  fix: to play the net, end the name in .pb.gz"};
  }
  const std::optional<std::string> warning = fp16_warning(file, net);
  return warning ? std::vector{*warning} : std::vector<std::string>();
}

std::string encode_net(const Net& net) {
  check_exportable(net);

  pblczero::Net message;
  message.set_magic(kNetMagic);
  const Lc0Version version = net.min_version.value_or(min_lc0_version(net.model));
  message.mutable_min_version()->set_major(version[0]);
  message.mutable_min_version()->set_minor(version[1]);
  message.mutable_min_version()->set_patch(version[2]);
  if (!net.license.empty()) message.set_license(net.license);
  if (net.human_level) {
    message.set_human_temperature(net.human_level->temperature);
    message.set_human_nodes(static_cast<uint32_t>(net.human_level->nodes));
  }
  message.mutable_format()->set_weights_encoding(pblczero::Format::LINEAR16);
  write_format(net.model, *message.mutable_format()->mutable_network_format());
  message.mutable_training_params()->set_training_steps(net.step);
  if (net.figures) write_figures(*net.figures, *message.mutable_training_params());

  pblczero::Weights& weights = *message.mutable_weights();
  if (const EncoderSpec* encoder = net.model.encoder()) weights.set_headcount(encoder->heads);
  for (const PolicyHeadSpec& head : net.model.policy_heads) {
    if (head.encoder.num_blocks > 0) weights.set_pol_headcount(head.encoder.heads);
  }
  for (const auto& [path, field] : layer_fields(net.model)) {
    const Tensor parameter = parameter_of(net, path);
    encode_layer(values_of(net.model, path, parameter), parameter.shape(),
                 mutable_layer_at(weights, field));
  }
  if (message.ByteSizeLong() > kMaxNetBytes) {
    throw Error("cannot write a net: it would pass the format's limit of 2 GiB", kUseSafetensors);
  }
  return message.SerializeAsString();
}

std::string encode_text_net(const Net& net) {
  const int version = text_version(net.model);
  check_exportable(net);
  Layers layers;
  for (const auto& [path, field] : layer_fields(net.model)) {
    const Tensor parameter = parameter_of(net, path);
    Tensor layer = Tensor::from(values_of(net.model, path, parameter), parameter.shape());
    if (layer.rank() == 4) layer = transpose(transpose(layer, 0, 2), 1, 3);
    layers[field] = layer.rank() >= 2 ? transpose(layer, 0, 1) : layer;
  }
  if (version == 2) fold_norms(layers);
  std::string text = fmt::format("{}\n", version);
  for (const std::string& field : text_fields(version, net.model.depth()))
    text += fmt::format("{}\n", fmt::join(layers.at(field).to_vector<float>(), " "));
  return text;
}

void save_net(const std::filesystem::path& path, const Net& net) {
  const std::string message = names_text(path) ? encode_text_net(net) : encode_net(net);
  if (has_ending(path.native(), ".gz")) {
    write_file(path, gzip(message));
  } else {
    write_file(path, message);
  }
}

}  // namespace tabiya::leela
