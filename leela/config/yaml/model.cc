#include <algorithm>
#include <map>

#include "tabiya/leela/config/yaml/translation.h"

namespace tabiya::leela {
namespace {

schema::ActivationFunction activation_of(const Translation& to, const char* key,
                                         const std::string& name,
                                         const std::vector<std::string>& choices) {
  static const std::map<std::string, schema::ActivationFunction> kFunctions = {
      {"relu", schema::ACTIVATION_RELU},       {"tanh", schema::ACTIVATION_TANH},
      {"sigmoid", schema::ACTIVATION_SIGMOID}, {"softmax", schema::ACTIVATION_SOFTMAX},
      {"selu", schema::ACTIVATION_SELU},       {"mish", schema::ACTIVATION_MISH},
      {"swish", schema::ACTIVATION_SWISH},     {"relu_2", schema::ACTIVATION_RELU_2},
      {"sqrrelu", schema::ACTIVATION_RELU_2},  {"default", schema::ACTIVATION_DEFAULT}};
  return kFunctions.at(choices[to.choice(key, name, choices)]);
}

void translate_tower(const Translation& to) {
  const schema::YamlModel& model = to.yaml().model();
  const schema::YamlTraining& training = to.yaml().training();
  to.require({"model.filters", "model.residual_blocks", "model.se_ratio"});
  to.leave_unused({"model.embedding_size", "model.encoder_d_model", "model.encoder_heads",
                   "model.encoder_dff", "model.value_embedding_size",
                   "model.moves_left_embedding_size", "model.square_relu_ffn", "model.use_smolgen"},
                  "encoder_layers");
  const uint32_t ratio = std::max(model.se_ratio(), 1U);
  if (model.se_ratio() == 0 || model.filters() % ratio != 0) {
    to.key("model.se_ratio")
        .refuse(fmt::format("{} does not divide the {} filters", model.se_ratio(), model.filters()),
                "use a divisor");
  }
  to.put("model.residual_tower.filters", model.filters(), "model.filters");
  to.put("model.residual_tower.num_blocks",
         to.key("model.residual_blocks").positive(model.residual_blocks(), INT32_MAX),
         "model.residual_blocks");
  to.put("model.residual_tower.se_channels", model.filters() / ratio, "model.filters");
  to.put("model.residual_tower.num_batch_splits", training.num_batch_splits(),
         "training.num_batch_splits");
  if (!training.renorm()) {
    to.put("model.residual_tower.virtual_batch_size", model.virtual_batch_size(),
           "model.virtual_batch_size");
    return to.leave_unused(
        {"training.renorm_max_r", "training.renorm_max_d", "training.renorm_momentum"}, "renorm");
  }
  if (model.virtual_batch_size() > 0)
    to.key("model.virtual_batch_size").warn("has no effect beside renorm", "remove it");
  to.put("model.residual_tower.renorm.max_r", training.renorm_max_r(), "training.renorm_max_r");
  to.put("model.residual_tower.renorm.max_d", training.renorm_max_d(), "training.renorm_max_d");
  to.put("model.residual_tower.renorm.momentum", training.renorm_momentum(),
         "training.renorm_momentum");
}

void translate_smolgen(const Translation& to) {
  const schema::YamlModel& model = to.yaml().model();
  if (model.encoder_layers() == 0 || !model.use_smolgen()) {
    return to.leave_unused({"model.smolgen_hidden_channels", "model.smolgen_hidden_sz",
                            "model.smolgen_gen_sz", "model.smolgen_activation"},
                           "encoder_layers and use_smolgen");
  }
  to.put("model.encoder.smolgen.hidden_channels", model.smolgen_hidden_channels(),
         "model.smolgen_hidden_channels");
  to.put("model.encoder.smolgen.hidden_size", model.smolgen_hidden_sz(), "model.smolgen_hidden_sz");
  to.put("model.encoder.smolgen.gen_size", model.smolgen_gen_sz(), "model.smolgen_gen_sz");
  to.put("model.encoder.smolgen.activation",
         activation_of(to, "model.smolgen_activation", model.smolgen_activation(),
                       {"relu", "tanh", "sigmoid", "softmax", "selu", "mish", "swish", "relu_2",
                        "sqrrelu", "default"}),
         "model.smolgen_activation");
}

uint32_t usual_dff(uint32_t width) { return width + width / 2; }

/// Batch splits do not change a transformer's results, and it chooses its own shard size.
void translate_transformer(const Translation& to) {
  const schema::YamlModel& model = to.yaml().model();
  to.require({"model.embedding_size", "model.encoder_d_model"});
  if (model.residual_blocks() > 0)
    to.key("model.residual_blocks").refuse("excludes encoder_layers", "remove one of the two");
  if (!model.arc_encoding())
    to.key("model.arc_encoding").refuse("is false, and lc0 plays no such net", "remove it");
  if (model.has_pol_encoder_layers() && model.pol_encoder_layers() > 0)
    to.key("model.pol_encoder_layers").refuse("is only for a ResNet", "remove it");
  to.leave_unused({"model.filters", "model.se_ratio", "model.virtual_batch_size", "training.renorm",
                   "training.renorm_max_r", "training.renorm_max_d", "training.renorm_momentum"},
                  "residual_blocks");
  to.put("model.early_embedding.embedding_size", model.embedding_size(), "model.embedding_size");
  to.put("model.encoder.num_blocks", model.encoder_layers(), "model.encoder_layers");
  to.put("model.encoder.d_model", model.encoder_d_model(), "model.encoder_d_model");
  to.put("model.encoder.heads", model.encoder_heads(), "model.encoder_heads");
  to.put("model.encoder.dff",
         model.has_encoder_dff() ? model.encoder_dff() : usual_dff(model.embedding_size()),
         "model.encoder_dff");
  if (model.square_relu_ffn())
    to.put("model.defaults.ffn_activation", schema::ACTIVATION_RELU_2, "model.square_relu_ffn");
}

void translate_policy(const Translation& to, bool is_tower) {
  const schema::YamlModel& model = to.yaml().model();
  const uint32_t width = is_tower ? model.filters() : model.embedding_size();
  const size_t kind =
      to.choice("model.policy", model.policy(), {"attention", "convolution", "classical"});
  if (!is_tower && kind != 0)
    to.key("model.policy").refuse("must be attention in a transformer", "write policy: attention");
  auto& head = to.add<schema::PolicyHeadConfig>("model.policy_head[0]", "model.policy");
  head.set_name("vanilla");
  head.set_kind(static_cast<schema::PolicyHeadConfig::Kind>(kind));
  const auto size = [&](const char* field, bool is_given, uint32_t given, uint32_t usual,
                        const char* key) {
    to.put(std::string("model.policy_head[0].") + field, is_given ? given : usual, key);
  };
  if (model.policy() == "classical") {
    size("num_channels", true, model.policy_channels(), 0, "model.policy_channels");
  } else {
    to.leave_unused({"model.policy_channels"}, "policy: classical");
  }
  if (kind == 0) {
    size("embedding_size", model.has_pol_embedding_size(), model.pol_embedding_size(), width,
         "model.pol_embedding_size");
    size("d_model", model.has_policy_d_model(), model.policy_d_model(), width,
         "model.policy_d_model");
  } else {
    to.leave_unused(
        {"model.pol_embedding_size", "model.policy_d_model", "model.pol_encoder_layers"},
        "policy: attention");
  }
  if (kind != 0 || !is_tower || model.pol_encoder_layers() == 0) {
    return to.leave_unused(
        {"model.pol_encoder_heads", "model.pol_encoder_d_model", "model.pol_encoder_dff"},
        "encoder layers in the policy head");
  }
  size("encoder.num_blocks", true, model.pol_encoder_layers(), 0, "model.pol_encoder_layers");
  size("encoder.heads", true, model.pol_encoder_heads(), 0, "model.pol_encoder_heads");
  size("encoder.d_model", model.has_pol_encoder_d_model(), model.pol_encoder_d_model(), width,
       "model.pol_encoder_d_model");
  size("encoder.dff", model.has_pol_encoder_dff(), model.pol_encoder_dff(), usual_dff(width),
       "model.pol_encoder_dff");
}

}  // namespace

void translate_model(const Translation& to) {
  constexpr uint32_t kFormats[] = {1, 2, 3, 4, 5, 132, 133};
  constexpr uint32_t kValueChannels = 32;
  constexpr uint32_t kMovesLeftChannels = 8;
  const schema::YamlModel& model = to.yaml().model();
  const bool is_half =
      to.choice("training.precision", to.yaml().training().precision(), {"single", "half"}) == 1;
  to.put("model.defaults.compute_dtype", is_half ? schema::F16 : schema::F32, "training.precision");
  to.put(
      "model.defaults.activation",
      activation_of(to, "model.default_activation", model.default_activation(), {"relu", "mish"}),
      "model.default_activation");
  to.put("model.input_format",
         kFormats[to.choice("model.input_type", model.input_type(),
                            {"classic", "frc_castling", "canonical", "canonical_100",
                             "canonical_v2", "canonical_armageddon", "canonical_v2_armageddon"})],
         "model.input_type");
  to.put("model.dropout_rate", model.dropout_rate(), "model.dropout_rate");

  const bool is_tower = model.encoder_layers() == 0;
  is_tower ? translate_tower(to) : translate_transformer(to);
  translate_smolgen(to);
  translate_policy(to, is_tower);
  auto& value =
      to.add<schema::ValueHeadConfig>("model.value_head[0]", "model.value_embedding_size");
  value.set_name("winner");
  value.set_num_channels(is_tower ? kValueChannels : model.value_embedding_size());
  value.set_scalar(to.choice("model.value", model.value(), {"wdl", "classical"}) == 1);
  if (to.choice("model.moves_left", model.moves_left(), {"none", "v1"}) == 0) return;
  auto& moves_left = to.add<schema::MovesLeftHeadConfig>("model.movesleft_head[0]",
                                                         "model.moves_left_embedding_size");
  moves_left.set_name("main");
  moves_left.set_num_channels(is_tower ? kMovesLeftChannels : model.moves_left_embedding_size());
}

}  // namespace tabiya::leela
