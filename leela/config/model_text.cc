// Writes a model as a config's `model` section, without the fields that only affect training.

#include "tabiya/leela/config/edit.h"
#include "tabiya/leela/config/sections.h"
#include "tabiya/leela/config/text_format.h"
#include "tabiya/leela/spec/model_fields.h"

namespace tabiya::leela {
namespace {

namespace pb = google::protobuf;

/// The number that stands for a value in the schema.
double schema_number(auto value) { return static_cast<double>(value); }

double schema_number(std::optional<Nonlinearity> activation) {
  return activation ? static_cast<int>(*activation) : 0;
}

double schema_number(DType type) {
  if (type == DType::kBF16) return schema::BF16;
  return type == DType::kF16 ? schema::F16 : schema::F32;
}

/// Sets the fields of a message, except those that would keep their default values.
struct FieldWriter {
  pb::Message& message;

  template <class T>
  void value(const std::string& name, const T& member, const FieldRules& rules) const {
    if (rules.use == FieldRules::Use::kTrainingOnly) return;
    if (const size_t dot = name.find('.'); dot != std::string::npos) {
      child(name.substr(0, dot)).value(name.substr(dot + 1), member, rules);
    } else if constexpr (std::same_as<T, std::string>) {
      set_string(message, field(name), member);
    } else if (rules.is_always_written ||
               schema_number(member) != FieldValue{message, field(name)}.number()) {
      set_number(message, field(name), schema_number(member));
    }
  }

  void section(const std::string& name, const auto& spec) const {
    const FieldWriter writer = child(name);
    visit_fields(spec, writer);
    if (writer.message.ByteSizeLong() == 0)
      message.GetReflection()->ClearField(&message, field(name));
  }

  void heads(const std::string& name, const auto& specs) const {
    for (size_t i = 0; i < specs.size(); ++i)
      visit_fields(specs[i], child(name + '[' + std::to_string(i) + ']'));
  }

  const pb::FieldDescriptor* field(const std::string& name) const {
    return message.GetDescriptor()->FindFieldByName(name);
  }
  FieldWriter child(const std::string& path) const { return {mutable_message_at(message, path)}; }
};

}  // namespace

void write_model(const ModelSpec& model, schema::ModelConfig& config) {
  visit_fields(model, FieldWriter{config});
}

std::string model_fields_text(const ModelSpec& model) {
  schema::ModelConfig config;
  write_model(model, config);
  return canonical_text(config);
}

std::string model_config_text(const ModelSpec& model) {
  schema::RootConfig root;
  write_model(model, *root.mutable_model());
  return canonical_text(root);
}

}  // namespace tabiya::leela
