#include "tabiya/leela/config/yaml/translation.h"

#include <algorithm>
#include <filesystem>

#include "tabiya/leela/config/text_format.h"

namespace tabiya::leela {
namespace {

namespace pb = google::protobuf;

/// The share of --data that is trained on, if the config has none.
constexpr double kUsualTrainRatio = 0.9;

/// Returns how many leading components of an assignment's path exist in `type`.
int known_parts(std::string_view assignment, const pb::Descriptor* type) {
  int count = 0;
  for (std::string_view path = assignment.substr(0, assignment.find('='));; ++count) {
    const std::string name(path.substr(0, path.find_first_of(".[")));
    const pb::FieldDescriptor* field = type != nullptr ? type->FindFieldByName(name) : nullptr;
    if (field == nullptr) return count;
    if (path.find('.') == std::string_view::npos) return count + 1;
    path.remove_prefix(path.find('.') + 1);
    type = field->message_type();
  }
}

}  // namespace

ConfigOverrides translate_yaml(std::string_view text, const std::string& source,
                               const ConfigOverrides& overrides, schema::RootConfig& root,
                               Diagnostics& diagnostics) {
  Diagnostics own(source);
  const Field keys(own);
  schema::YamlConfig yaml;
  check_unknown_keys(parse_yaml_text(text, yaml, own), yaml, source);
  own.throw_if_refused();

  ConfigOverrides rest = {.data_directory = overrides.data_directory};
  for (const std::string& assignment : overrides.assignments) {
    if (known_parts(assignment, schema::RootConfig::descriptor()) >
        known_parts(assignment, schema::YamlConfig::descriptor())) {
      rest.assignments.push_back(assignment);
    } else {
      assign(assignment, yaml, keys, "--set " + in_quotes(assignment));
    }
  }
  // The folder replaces all inputs except validation's, so the test set is a fraction of it.
  if (schema::YamlDataset& dataset = *yaml.mutable_dataset(); overrides.data_directory) {
    if (!dataset.has_train_ratio() && !dataset.has_num_chunks())
      dataset.set_train_ratio(kUsualTrainRatio);
    dataset.clear_input_train();
    dataset.clear_input_test();
    dataset.clear_input();
    dataset.add_input("./");
  }
  if (overrides.batch_size) {
    const Field field = keys / "training.batch_size";
    field.set_place("--batch-size");
    yaml.mutable_training()->set_batch_size(
        field.positive(std::max<int64_t>(*overrides.batch_size, 0), INT32_MAX));
  }
  check_values(yaml, keys);
  own.throw_if_refused();

  const Translation to(yaml, keys, root, Field(diagnostics));
  if (!yaml.has_name()) yaml.set_name(std::filesystem::path(source).stem());
  if (yaml.name().find('/') != std::string::npos || yaml.name().empty())
    to.key("name").refuse("cannot be a file's name", "use one with no slash");
  to.put("name", yaml.name(), "name");
  if (yaml.has_gpu()) to.put("gpu", yaml.gpu(), "gpu");
  to.leave_unused(
      {"dataset.train_workers", "dataset.test_workers", "training.new_optimizer",
       "training.profile_step_freq", "training.profile_step_offset", "training.profile_step_count"},
      "TensorFlow");
  if (yaml.model().has_input_gate() && !yaml.model().input_gate())
    to.key("model.input_gate").warn("has no effect, since the gates are always there", "remove it");
  // Trainers from before the moves-left head, such as Maia's, have neither of its keys.
  if (!yaml.model().has_moves_left() && !yaml.training().has_moves_left_loss_weight()) {
    yaml.mutable_model()->set_moves_left("none");
    if (yaml.dataset().has_num_chunks()) {
      to.key("training.moves_left_loss_weight")
          .warn("is missing, so the model has no moves-left head",
                "add it, or write moves_left: none in the model");
    }
  }
  translate_dataset(to);
  translate_model(to);
  translate_training(to, source);
  own.throw_if_refused();
  diagnostics.warnings = std::move(own.warnings);
  return rest;
}

void Translation::require(Keys keys) const {
  for (const char* path : keys) {
    if (!has(path)) key(path).refuse("is missing", "add it");
  }
}

void Translation::leave_unused(Keys keys, const std::string& unless) const {
  for (const char* path : keys) {
    if (has(path)) key(path).warn("has no effect without " + unless, "remove it");
  }
}

size_t Translation::choice(std::string_view path, const std::string& value,
                           const std::vector<std::string>& choices) const {
  const auto found = std::ranges::find(choices, value);
  if (found != choices.end()) return found - choices.begin();
  key(path).refuse("unknown value " + in_quotes(value), suggestion(value, choices));
  return 0;
}

bool Translation::has(std::string_view path) const {
  bool is_found = false;
  for_each_value(yaml_, [&](const FieldValue& value) {
    is_found = is_found || value.path.substr(0, value.path.find('[')) == path;
    return path.starts_with(value.path);
  });
  return is_found;
}

std::pair<pb::Message*, const pb::FieldDescriptor*> Translation::locate(
    const std::string& path, std::string_view from) const {
  pb::Message* owner = &root_;
  for (size_t dot = path.find('.'); dot != std::string::npos; dot = path.find('.', dot + 1)) {
    const std::string block = path.substr(0, dot);
    if (message_at(root_, block) == nullptr) (fields_ / block).set_place(key(from).place());
    owner = &mutable_message_at(root_, block);
  }
  (fields_ / path).stand_for(key(from));
  const std::string name = parse_path_part(path.substr(path.rfind('.') + 1)).name;
  return {owner, owner->GetDescriptor()->FindFieldByName(name)};
}

}  // namespace tabiya::leela
