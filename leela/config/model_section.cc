#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "tabiya/leela/config/sections.h"
#include "tabiya/leela/config/text_format.h"
#include "tabiya/leela/netfile/net_problems.h"
#include "tabiya/leela/records/input_format.h"
#include "tabiya/leela/spec/model_fields.h"

namespace tabiya::leela {
namespace {

constexpr int64_t kWidestGenerator = 1 << 20;
constexpr int kMaxHeads = 64;

int64_t width(uint32_t value, const Field& at) { return at.positive(value, kMaxLayerWidth); }

void refuse_set(const google::protobuf::Message& config, std::initializer_list<const char*> names,
                const Field& at, const char* other) {
  for (const char* name : names) {
    if (config.GetReflection()->HasField(config, config.GetDescriptor()->FindFieldByName(name))) {
      (at / name).refuse(fmt::format("does not go with {}", other), "remove it");
    }
  }
}

DType read_dtype(schema::DataType type, const Field& at) {
  if (type == schema::BF16) return DType::kBF16;
  if (type == schema::F16) return DType::kF16;
  if (type != schema::F32) {
    at.refuse(type == schema::PRIMITIVE_TYPE_INVALID ? "is missing"
                                                     : "cannot train in " + DataType_Name(type),
              "use F32, BF16 or F16");
  }
  return DType::kF32;
}

/// Reads the values of one message, and checks each size against its limits.
struct FieldReader {
  const google::protobuf::Message& config;
  const Field& at;

  template <class T>
  void value(const char* name, T& member, const FieldRules& rules) const {
    const FieldValue given = {config, config.GetDescriptor()->FindFieldByName(name)};
    if constexpr (std::same_as<T, std::string>) {
      member = given.string();
    } else if constexpr (std::same_as<T, float> || std::same_as<T, bool>) {
      member = static_cast<T>(given.number());
    } else if constexpr (std::same_as<T, std::optional<Nonlinearity>>) {
      member = nonlinearity_of(static_cast<int>(given.number()));
    } else {
      using enum FieldRules::Zero;
      const auto size = static_cast<uint32_t>(given.number());
      const bool may_be_zero =
          rules.zero == kAllowed || (rules.zero == kAllowedIfExplicit &&
                                     config.GetReflection()->HasField(config, given.field));
      member = size == 0 && may_be_zero ? 0 : (at / name).positive(size, rules.max);
    }
  }

  /// A nested section has checks of its own, so the caller reads it.
  void section(const char* /*name*/, const auto& /*spec*/) const {}
};

template <class Spec>
Spec read_fields(const google::protobuf::Message& config, const Field& at) {
  Spec spec;
  visit_fields(spec, FieldReader{config, at});
  return spec;
}

int64_t nearest_divisor(int64_t number, int64_t target) {
  int64_t best = 1;
  for (int64_t divisor = 2; divisor <= number; ++divisor) {
    if (number % divisor == 0 && std::abs(divisor - target) <= std::abs(best - target)) {
      best = divisor;
    }
  }
  return best;
}

SmolgenSpec read_smolgen(const schema::SmolgenConfig& config, int64_t heads, const Field& at) {
  const auto smolgen = read_fields<SmolgenSpec>(config, at);
  if (heads * smolgen.gen_size > kWidestGenerator) {
    (at / "gen_size")
        .refuse(fmt::format("{} for each of {} heads is too large", smolgen.gen_size, heads),
                fmt::format("use at most {}", kWidestGenerator / heads));
  }
  return smolgen;
}

EncoderSpec read_encoder(const schema::EncoderConfig& config, const Field& at) {
  auto encoder = read_fields<EncoderSpec>(config, at);
  if (encoder.d_model == config.d_model() && encoder.d_model % encoder.heads != 0) {
    (at / "heads")
        .refuse(fmt::format("{} heads do not divide d_model {}", encoder.heads, encoder.d_model),
                fmt::format("use a divisor, such as {}",
                            nearest_divisor(encoder.d_model, encoder.heads)));
  }
  if (config.has_smolgen()) {
    encoder.smolgen = read_smolgen(config.smolgen(), encoder.heads, at / "smolgen");
  }
  return encoder;
}

PolicyHeadSpec read_policy_head(const schema::PolicyHeadConfig& config, const ModelSpec& model,
                                const Field& at) {
  PolicyHeadSpec head = {.name = config.name(), .kind = static_cast<PolicyKind>(config.kind())};
  if (head.kind != PolicyKind::kClassical)
    refuse_set(config, {"num_channels"}, at, "this kind of head");
  if (head.kind != PolicyKind::kAttention) {
    if (model.tower() == nullptr) (at / "kind").refuse("needs a residual_tower", "use ATTENTION");
    refuse_set(config, {"embedding_size", "d_model", "encoder"}, at, "this kind of head");
    if (head.kind == PolicyKind::kClassical)
      head.num_channels = width(config.num_channels(), at / "num_channels");
    return head;
  }
  const bool shared = model.shared_policy_embedding_size > 0;
  if (shared && config.has_embedding_size()) {
    (at / "embedding_size")
        .refuse("cannot be set together with model.shared_policy_embedding_size",
                "remove one of the two");
  }
  head.embedding_size = shared ? 0 : width(config.embedding_size(), at / "embedding_size");
  head.d_model = width(config.d_model(), at / "d_model");
  if (model.tower() == nullptr) {
    refuse_set(config, {"encoder"}, at, "a transformer");
  } else if (config.has_encoder()) {
    refuse_set(config.encoder(), {"smolgen"}, at / "encoder", "a policy head");
    head.encoder = read_encoder(config.encoder(), at / "encoder");
  }
  return head;
}

ValueHeadSpec read_value_head(const schema::ValueHeadConfig& config, const ModelSpec& model,
                              const Field& at) {
  if (!model.has_single_heads()) {
    refuse_set(config, {"scalar", "hidden_size"}, at, "this body");
  } else {
    refuse_set(config, {"has_error_output", "num_categorical_buckets"}, at, "this body");
  }
  return read_fields<ValueHeadSpec>(config, at);
}

MovesLeftHeadSpec read_movesleft_head(const schema::MovesLeftHeadConfig& config,
                                      const ModelSpec& model, const Field& at) {
  if (!model.has_single_heads()) refuse_set(config, {"hidden_size"}, at, "this body");
  return read_fields<MovesLeftHeadSpec>(config, at);
}

/// A head's name becomes one segment of its parameters' paths.
auto read_heads(const auto& configs, const ModelSpec& model, const Field& at,
                const auto& read_head) {
  std::vector<decltype(read_head(configs[0], model, at))> heads;
  if (configs.size() > kMaxHeads) {
    at.refuse(fmt::format("{} heads are too many", configs.size()),
              fmt::format("use at most {} of each kind", kMaxHeads));
    return heads;
  }
  std::set<std::string> names;
  for (int i = 0; i < configs.size(); ++i) {
    const std::string& name = configs[i].name();
    const Field field = at[i] / "name";
    if (name.empty()) {
      field.refuse("is missing", "name the head");
    } else if (name.find('/') != std::string::npos) {
      field.refuse(in_quotes(name) + " has a slash", "use a name without one");
    } else if (!names.insert(name).second) {
      field.refuse("an earlier head is also named " + in_quotes(name), "rename or remove one");
    }
    heads.push_back(read_head(configs[i], model, at[i]));
  }
  return heads;
}

TowerSpec read_tower(const schema::ResidualTowerConfig& config, const Field& at) {
  auto tower = read_fields<TowerSpec>(config, at);
  if (tower.num_blocks == 0 && tower.se_channels > 0)
    (at / "se_channels").refuse("needs blocks", "remove it");
  if (!config.has_renorm()) return tower;
  const auto renorm = read_fields<Renorm>(config.renorm(), at / "renorm");
  if (tower.virtual_batch_size > 0)
    (at / "virtual_batch_size").refuse("cannot be used with renorm", "remove one of the two");
  if (renorm.max_r < 1) (at / "renorm.max_r").refuse("is below 1", "use 1 or more");
  if (renorm.max_d < 0) (at / "renorm.max_d").refuse("is negative", "use 0 or more");
  if (renorm.momentum < 0 || renorm.momentum > 1)
    (at / "renorm.momentum").refuse("is out of range", "use 0 to 1");
  tower.renorm = renorm;
  return tower;
}

BodySpec read_body(const schema::ModelConfig& config, const Field& at) {
  if (config.has_residual_tower()) {
    refuse_set(config, {"embedding", "early_embedding", "encoder", "shared_policy_embedding_size"},
               at, "a residual_tower");
    return read_tower(config.residual_tower(), at / "residual_tower");
  }
  if (!config.has_early_embedding()) {
    return TransformerSpec{read_fields<EmbeddingSpec>(config.embedding(), at / "embedding"),
                           read_encoder(config.encoder(), at / "encoder")};
  }
  refuse_set(config, {"embedding", "shared_policy_embedding_size"}, at, "an early_embedding");
  return EarlyTransformerSpec{
      width(config.early_embedding().embedding_size(), at / "early_embedding.embedding_size"),
      config.early_embedding().gates(), read_encoder(config.encoder(), at / "encoder")};
}

/// A net with an older body can store only one head of each kind.
void check_older_body(const ModelSpec& model, const Field& at) {
  const auto check = [](const auto& heads, std::string_view name, bool is_needed,
                        const Field& field) {
    if (heads.empty() ? !is_needed : heads.size() == 1 && heads[0].name == name) return;
    field.refuse(fmt::format("this body takes {} one, named \"{}\"",
                             is_needed ? "exactly" : "at most", name),
                 "add, remove or rename a head");
  };
  check(model.policy_heads, kPolicySlots[0], true, at / "policy_head");
  check(model.value_heads, kValueSlots[0], true, at / "value_head");
  check(model.movesleft_heads, kMovesLeftSlots[0], false, at / "movesleft_head");
  if (model.activation == Nonlinearity::kSoftmax) {
    (at / "defaults.activation")
        .refuse("this body cannot have SOFTMAX", "use ACTIVATION_RELU or ACTIVATION_MISH");
  }
}

void read_options(const schema::ModelConfig& config, const Field& at, ModelSpec& model) {
  model.input_format = config.input_format();
  if (!InputFormat{model.input_format}.is_known()) {
    (at / "input_format")
        .refuse(fmt::format("there is no format {}", model.input_format),
                fmt::format("use {}", InputFormat::kListed));
  }
  model.dropout_rate = config.dropout_rate();
  const auto has_blocks = [](const auto& part) { return part.encoder.num_blocks > 0; };
  if (model.dropout_rate < 0 || model.dropout_rate >= 1) {
    (at / "dropout_rate").refuse("is out of range", "use at least 0 and less than 1");
  } else if (model.dropout_rate > 0 && model.encoder() == nullptr &&
             std::ranges::none_of(model.policy_heads, has_blocks)) {
    (at / "dropout_rate").warn("has no effect without encoder blocks", "remove it");
  }
}

}  // namespace

ModelSpec read_model(const schema::ModelConfig& config, const Field& at) {
  ModelSpec model;
  const schema::DefaultsConfig& defaults = config.defaults();
  model.compute_dtype = read_dtype(defaults.compute_dtype(), at / "defaults.compute_dtype");
  if (const auto activation = nonlinearity_of(defaults.activation())) {
    model.activation = *activation;
  } else {
    (at / "defaults.activation").refuse("is missing", "set it, for example to ACTIVATION_MISH");
  }
  model.ffn_activation = nonlinearity_of(defaults.ffn_activation()).value_or(model.activation);

  model.body = read_body(config, at);
  if (model.encoder() == nullptr && model.ffn_activation != model.activation)
    (at / "defaults.ffn_activation").refuse("does not go with a residual_tower", "remove it");

  if (config.has_shared_policy_embedding_size()) {
    model.shared_policy_embedding_size =
        width(config.shared_policy_embedding_size(), at / "shared_policy_embedding_size");
  }
  model.policy_heads =
      read_heads(config.policy_head(), model, at / "policy_head", read_policy_head);
  model.value_heads = read_heads(config.value_head(), model, at / "value_head", read_value_head);
  model.movesleft_heads =
      read_heads(config.movesleft_head(), model, at / "movesleft_head", read_movesleft_head);
  if (model.has_single_heads()) check_older_body(model, at);
  read_options(config, at, model);

  for (const NetProblem& problem : net_problems(model)) {
    if (problem.severity == NetProblem::Severity::kUnplayable) {
      (at / problem.field).warn_unplayable(problem.cause, problem.fix);
    } else {
      (at / problem.field).warn(problem.cause, problem.fix);
    }
  }
  return model;
}

}  // namespace tabiya::leela
