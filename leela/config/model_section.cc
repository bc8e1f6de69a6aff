#include <fmt/format.h>

#include <cstdlib>
#include <set>

#include "tabiya/leela/config/sections.h"
#include "tabiya/leela/config/text_format.h"
#include "tabiya/leela/netfile/net_file.h"

namespace tabiya::leela {
namespace {

// Far above any net that can be trained, and low enough that no count of elements overflows.
constexpr int64_t kWidest = 1 << 16;
constexpr int64_t kMostBlocks = 1024;
constexpr int64_t kWidestGenerator = 1 << 20;
constexpr int kMostHeads = 64;

int64_t width(uint32_t value, const Field& at) { return at.positive(value, kWidest); }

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

std::optional<Nonlinearity> read_activation(schema::ActivationFunction function) {
  if (function == schema::ACTIVATION_DEFAULT) return std::nullopt;
  return static_cast<Nonlinearity>(function);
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
  const SmolgenSpec smolgen = {
      .hidden_channels = width(config.hidden_channels(), at / "hidden_channels"),
      .hidden_size = width(config.hidden_size(), at / "hidden_size"),
      .gen_size = width(config.gen_size(), at / "gen_size"),
      .activation = read_activation(config.activation())};
  if (heads * smolgen.gen_size > kWidestGenerator) {
    (at / "gen_size")
        .refuse(fmt::format("{} for each of {} heads is too large", smolgen.gen_size, heads),
                fmt::format("use at most {}", kWidestGenerator / heads));
  }
  return smolgen;
}

EncoderSpec read_encoder(const schema::EncoderConfig& config, const Field& at) {
  EncoderSpec encoder = {
      .num_blocks = (at / "num_blocks").positive(config.num_blocks(), kMostBlocks),
      .dff = width(config.dff(), at / "dff"),
      .d_model = width(config.d_model(), at / "d_model"),
      .heads = width(config.heads(), at / "heads")};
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

PolicyHeadSpec read_policy_head(const schema::PolicyHeadConfig& config, bool shared,
                                const Field& at) {
  if (shared && config.has_embedding_size()) {
    (at / "embedding_size")
        .refuse("is set although model.shared_policy_embedding_size is", "remove one of the two");
  }
  return {.name = config.name(),
          .embedding_size = shared ? 0 : width(config.embedding_size(), at / "embedding_size"),
          .d_model = width(config.d_model(), at / "d_model")};
}

ValueHeadSpec read_value_head(const schema::ValueHeadConfig& config, const Field& at) {
  const uint32_t buckets = config.num_categorical_buckets();
  return {
      .name = config.name(),
      .num_channels = width(config.num_channels(), at / "num_channels"),
      .has_error_output = config.has_error_output(),
      .num_categorical_buckets = buckets == 0 ? 0 : width(buckets, at / "num_categorical_buckets")};
}

MovesLeftHeadSpec read_movesleft_head(const schema::MovesLeftHeadConfig& config, const Field& at) {
  return {.name = config.name(), .num_channels = width(config.num_channels(), at / "num_channels")};
}

/// A head's name becomes one segment of its parameters' paths.
auto read_heads(const auto& configs, const Field& at, const auto& read_head) {
  std::vector<decltype(read_head(configs[0], at))> heads;
  if (configs.size() > kMostHeads) {
    at.refuse(fmt::format("{} heads are too many", configs.size()),
              fmt::format("use at most {} of each kind", kMostHeads));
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
    heads.push_back(read_head(configs[i], at[i]));
  }
  return heads;
}

schema::ActivationFunction written(Nonlinearity activation) {
  return static_cast<schema::ActivationFunction>(activation);
}

uint32_t written(int64_t size) { return static_cast<uint32_t>(size); }

schema::DataType written(DType type) {
  if (type == DType::kBF16) return schema::BF16;
  return type == DType::kF16 ? schema::F16 : schema::F32;
}

void write_encoder(const EncoderSpec& encoder, schema::EncoderConfig& config) {
  config.set_num_blocks(written(encoder.num_blocks));
  config.set_dff(written(encoder.dff));
  config.set_d_model(written(encoder.d_model));
  config.set_heads(written(encoder.heads));
  if (!encoder.smolgen) return;
  schema::SmolgenConfig& smolgen = *config.mutable_smolgen();
  smolgen.set_hidden_channels(written(encoder.smolgen->hidden_channels));
  smolgen.set_hidden_size(written(encoder.smolgen->hidden_size));
  smolgen.set_gen_size(written(encoder.smolgen->gen_size));
  if (encoder.smolgen->activation) smolgen.set_activation(written(*encoder.smolgen->activation));
}

void write_heads(const ModelSpec& model, schema::ModelConfig& config) {
  if (model.shared_policy_embedding_size > 0) {
    config.set_shared_policy_embedding_size(written(model.shared_policy_embedding_size));
  }
  for (const PolicyHeadSpec& spec : model.policy_heads) {
    schema::PolicyHeadConfig& head = *config.add_policy_head();
    head.set_name(spec.name);
    if (spec.embedding_size > 0) head.set_embedding_size(written(spec.embedding_size));
    head.set_d_model(written(spec.d_model));
  }
  for (const ValueHeadSpec& spec : model.value_heads) {
    schema::ValueHeadConfig& head = *config.add_value_head();
    head.set_name(spec.name);
    head.set_num_channels(written(spec.num_channels));
    if (spec.has_error_output) head.set_has_error_output(true);
    if (spec.num_categorical_buckets > 0) {
      head.set_num_categorical_buckets(written(spec.num_categorical_buckets));
    }
  }
  for (const MovesLeftHeadSpec& spec : model.movesleft_heads) {
    schema::MovesLeftHeadConfig& head = *config.add_movesleft_head();
    head.set_name(spec.name);
    head.set_num_channels(written(spec.num_channels));
  }
}

}  // namespace

ModelSpec read_model(const schema::ModelConfig& config, const Field& at) {
  ModelSpec model;
  const schema::DefaultsConfig& defaults = config.defaults();
  model.compute_dtype = read_dtype(defaults.compute_dtype(), at / "defaults.compute_dtype");
  if (const auto activation = read_activation(defaults.activation())) {
    model.activation = *activation;
  } else {
    (at / "defaults.activation").refuse("is missing", "set it, for example to ACTIVATION_MISH");
  }
  model.ffn_activation = read_activation(defaults.ffn_activation()).value_or(model.activation);

  const schema::EmbeddingConfig& embedding = config.embedding();
  model.embedding = {
      .dense_size = width(embedding.dense_size(), at / "embedding.dense_size"),
      .embedding_size = width(embedding.embedding_size(), at / "embedding.embedding_size"),
      .dff = width(embedding.dff(), at / "embedding.dff")};
  model.encoder = read_encoder(config.encoder(), at / "encoder");

  const bool shared = config.has_shared_policy_embedding_size();
  if (shared) {
    model.shared_policy_embedding_size =
        width(config.shared_policy_embedding_size(), at / "shared_policy_embedding_size");
  }
  model.policy_heads = read_heads(config.policy_head(), at / "policy_head",
                                  [&](const schema::PolicyHeadConfig& head, const Field& field) {
                                    return read_policy_head(head, shared, field);
                                  });
  model.value_heads = read_heads(config.value_head(), at / "value_head", read_value_head);
  model.movesleft_heads =
      read_heads(config.movesleft_head(), at / "movesleft_head", read_movesleft_head);

  for (const NetProblem& problem : net_problems(model)) {
    (at / problem.field).warn(problem.cause, problem.fix);
  }
  return model;
}

std::string model_config_text(const ModelSpec& model) {
  schema::RootConfig root;
  schema::ModelConfig& config = *root.mutable_model();
  schema::DefaultsConfig& defaults = *config.mutable_defaults();
  defaults.set_compute_dtype(written(model.compute_dtype));
  defaults.set_activation(written(model.activation));
  defaults.set_ffn_activation(written(model.ffn_activation));
  schema::EmbeddingConfig& embedding = *config.mutable_embedding();
  embedding.set_dense_size(written(model.embedding.dense_size));
  embedding.set_embedding_size(written(model.embedding.embedding_size));
  embedding.set_dff(written(model.embedding.dff));
  write_encoder(model.encoder, *config.mutable_encoder());
  write_heads(model, config);
  return canonical_text(root);
}

}  // namespace tabiya::leela
