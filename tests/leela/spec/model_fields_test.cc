#include "tabiya/leela/spec/model_fields.h"

#include <set>

#include "proto/config.pb.h"
#include "tabiya/engine/base/error.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tests/leela/older_models.h"
#include "tests/leela/small_model.h"

namespace tabiya::leela {
namespace {

/// Between them, these models have every section of the schema.
std::vector<ModelSpec> sample_models() {
  std::vector<ModelSpec> models = {testing::small_model(), testing::small_model()};
  models[1].shared_policy_embedding_size = 4;
  models[1].policy_heads[0].embedding_size = 0;
  for (const std::string& text : kOlderModels) models.push_back(older_config(text).model);
  models.push_back(older_config(kSmallTower, {"model.residual_tower.renorm.max_r=2"}).model);
  return models;
}

/// Calls `callback(path, member, rules)` for each value, however deeply it is nested.
template <class Callback>
struct EachValue {
  Callback callback;
  std::string prefix;

  void value(const std::string& name, auto& member, const FieldRules& rules) const {
    callback(prefix + name, member, rules);
  }
  void section(const std::string& name, auto& spec) const {
    visit_fields(spec, EachValue{callback, prefix + name + "."});
  }
  void heads(const std::string& name, auto& specs) const {
    for (auto& head : specs) section(name, head);
  }
};

template <class Callback>
void for_each_value(auto& model, Callback callback) {
  visit_fields(model, EachValue<Callback>{callback, ""});
}

void add_schema_paths(const google::protobuf::Descriptor& message, const std::string& prefix,
                      std::set<std::string>& paths) {
  for (int i = 0; i < message.field_count(); ++i) {
    const std::string path = prefix + std::string(message.field(i)->name());
    if (const auto* nested = message.field(i)->message_type()) {
      add_schema_paths(*nested, path + ".", paths);
    } else {
      paths.insert(path);
    }
  }
}

void change(std::integral auto& size) { size = size == 0 ? 2 : 2 * size; }
void change(bool& flag) { flag = !flag; }
void change(float& number) { number += 0.25F; }
void change(std::string& name) { name += "2"; }
void change(DType& type) { type = DType::kBF16; }
void change(Nonlinearity& activation) { activation = Nonlinearity::kSwish; }
void change(std::optional<Nonlinearity>& activation) { activation = Nonlinearity::kSwish; }
void change(PolicyKind& kind) {
  kind = kind == PolicyKind::kConvolution ? PolicyKind::kAttention : PolicyKind::kConvolution;
}

/// Calls `check(path, rules, model, changed)` for each sample model and each of its values, where
/// `changed` is the model with that one value changed.
void for_each_change(const auto& check) {
  for (const ModelSpec& model : sample_models()) {
    for_each_value(model, [&](const std::string& path, const auto&, const FieldRules& rules) {
      SCOPED_TRACE(path + " in " + model_config_text(model));
      ModelSpec changed = model;
      for_each_value(changed, [&](const std::string& other, auto& member, const FieldRules&) {
        if (other == path) change(member);
      });
      ASSERT_FALSE(changed == model);
      check(path, rules, model, changed);
    });
  }
}

TEST(ModelFields, TheVisitorListsEveryFieldOfTheSchema) {
  std::set<std::string> in_schema;
  add_schema_paths(*schema::ModelConfig::descriptor(), "", in_schema);
  // The reader refuses smolgen in a policy head.
  std::erase_if(in_schema, [](const std::string& path) {
    return path.starts_with("policy_head.encoder.smolgen.");
  });
  std::set<std::string> visited;
  for (const ModelSpec& model : sample_models()) {
    for_each_value(model, [&](const std::string& path, const auto&, const FieldRules&) {
      visited.insert(path);
    });
  }
  EXPECT_THAT(visited, ::testing::ContainerEq(in_schema));
}

TEST(ModelFields, AComparisonNoticesEveryChangeToWhatTheModelComputes) {
  std::set<std::string> unnoticed;
  for_each_change([&](const std::string& path, const FieldRules&, const ModelSpec& model,
                      const ModelSpec& changed) {
    if (model_differences(model, changed, "the net").empty()) unnoticed.insert(path);
  });
  EXPECT_THAT(unnoticed,
              ::testing::ElementsAre(
                  "defaults.compute_dtype", "dropout_rate", "residual_tower.num_batch_splits",
                  "residual_tower.renorm.max_d", "residual_tower.renorm.max_r",
                  "residual_tower.renorm.momentum", "residual_tower.virtual_batch_size"));
}

TEST(ModelFields, EveryWrittenFieldIsReadBack) {
  std::set<std::string> written;
  std::set<std::string> read_back;
  for_each_change([&](const std::string& path, const FieldRules& rules, const ModelSpec& model,
                      const ModelSpec& changed) {
    const std::string text = model_config_text(changed);
    if (rules.use == FieldRules::Use::kTrainingOnly) {
      EXPECT_EQ(text, model_config_text(model));
      return;
    }
    EXPECT_NE(text, model_config_text(model));
    written.insert(path);
    try {
      EXPECT_EQ(model_config_text(parse_config(text, "test").model), text);
      read_back.insert(path);
    } catch (const Error& error) {
      // A change may be invalid in this sample, but must then be valid in another.
      EXPECT_THAT(error.what(), ::testing::HasSubstr("model."));
    }
  });
  EXPECT_THAT(read_back, ::testing::ContainerEq(written));
}

TEST(ModelFields, AComparisonShowsDefaultValuesAsAbsent) {
  const ModelSpec model = older_config(kSmallEarlyTransformer).model;
  ModelSpec other = model;
  std::get<EarlyTransformerSpec>(other.body).has_gates = false;
  other.input_format = 3;
  other.encoder()->smolgen->activation = Nonlinearity::kSwish;
  other.value_heads[0].hidden_size = 4;
  other.value_heads[0].is_scalar = true;
  EXPECT_THAT(model_differences(model, other, "the net"),
              ::testing::ElementsAre(
                  "early_embedding.gates: absent in the config, false in the net",
                  "encoder.smolgen.activation: RELU in the config, SWISH in the net",
                  "input_format: 1 in the config, 3 in the net",
                  "value_head \"winner\" hidden_size: absent in the config, 4 in the net",
                  "value_head \"winner\" scalar: absent in the config, true in the net"));
}

}  // namespace
}  // namespace tabiya::leela
