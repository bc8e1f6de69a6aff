#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <set>

#include "tabiya/leela/config/sections.h"
#include "tabiya/leela/config/text_format.h"
#include "tabiya/leela/util/messages.h"

namespace tabiya::leela {
namespace {

namespace pb = google::protobuf;

/// One part of a path, `name` or `name[index]`, found in a message.
struct Step {
  const pb::FieldDescriptor* field = nullptr;
  std::optional<int> index;  ///< It may equal the list's size, which appends.

  Field within(const Field& owner) const {
    return index ? (owner / field->name())[*index] : owner / field->name();
  }
};

std::optional<Step> find_step(std::string_view part, const pb::Message& owner, const Field& at,
                              const std::string& flag) {
  const auto [name, index] = parse_path_part(part);
  const pb::FieldDescriptor* field = owner.GetDescriptor()->FindFieldByName(name);
  if (field == nullptr) {
    at.refuse_at(flag, "unknown field " + in_quotes(name),
                 field_suggestion(name, *owner.GetDescriptor()));
    return std::nullopt;
  }
  if (!index) return Step{.field = field};
  if (!field->is_repeated()) {
    (at / name).refuse_at(flag, "is not a list", "leave out the index");
    return std::nullopt;
  }
  const int size = owner.GetReflection()->FieldSize(owner, field);
  if (*index < 0 || *index > size) {
    (at / name).refuse_at(flag, fmt::format("has no element {}", in_quotes(part)),
                          fmt::format("count from 0; [{}] adds an element", size));
    return std::nullopt;
  }
  return Step{.field = field, .index = index};
}

/// Returns the message that `step` leads to, or null if the path cannot continue through it.
pb::Message* enter(const Step& step, pb::Message& owner, const Field& at, const std::string& flag) {
  const pb::Reflection& reflection = *owner.GetReflection();
  if (step.field->message_type() == nullptr) {
    step.within(at).refuse_at(flag, "has no fields", "end the path here");
    return nullptr;
  }
  if (!step.field->is_repeated()) {
    if (!reflection.HasField(owner, step.field)) step.within(at).set_place(flag);
    return reflection.MutableMessage(&owner, step.field);
  }
  if (!step.index) {
    step.within(at).refuse_at(flag, "is a list",
                              fmt::format("choose an element, as in {}[0]", step.field->name()));
    return nullptr;
  }
  if (*step.index < reflection.FieldSize(owner, step.field)) {
    return reflection.MutableRepeatedMessage(&owner, step.field, *step.index);
  }
  step.within(at).set_place(flag);
  return reflection.AddMessage(&owner, step.field);
}

/// Parses `value` into the field that `step` names, in the empty message `holder`.
bool parse_value(const Step& step, const std::string& value, pb::Message& holder, const Field& at,
                 const std::string& flag) {
  const pb::Reflection& reflection = *holder.GetReflection();
  const bool is_list = step.field->is_repeated() && !step.index && value.starts_with('[');
  if (step.field->type() == pb::FieldDescriptor::TYPE_STRING && !value.starts_with('"') &&
      !is_list) {
    set_string(holder, step.field, value);
    return true;
  }
  if (!parse_flag_text(fmt::format("{}: {}", step.field->name(), value), holder, at, flag))
    return false;
  std::vector<const pb::FieldDescriptor*> others;
  reflection.ListFields(holder, &others);
  std::erase(others, step.field);
  if (others.empty() && (!step.index || reflection.FieldSize(holder, step.field) == 1)) return true;
  step.within(at).refuse_at(flag, "takes exactly one value", "give each field a --set of its own");
  return false;
}

void replace(const Step& step, const std::string& value, pb::Message& owner, const Field& at,
             const std::string& flag) {
  const std::unique_ptr<pb::Message> holder(owner.New());
  if (!parse_value(step, value, *holder, at, flag)) return;
  const pb::Reflection& reflection = *owner.GetReflection();
  if (!step.index) reflection.ClearField(&owner, step.field);
  owner.MergeFrom(*holder);
  if (step.index && *step.index + 1 < reflection.FieldSize(owner, step.field)) {
    reflection.SwapElements(&owner, step.field, *step.index,
                            reflection.FieldSize(owner, step.field) - 1);
    reflection.RemoveLast(&owner, step.field);
  }
  step.within(at).set_place(flag);
}

/// The indices of the stages on the way to the training stream for which `is_wanted` holds.
std::vector<int> training_stages(const schema::DataLoaderConfig& loader,
                                 bool (schema::StageConfig::*is_wanted)() const) {
  const auto output = std::ranges::find(loader.output(), "", alias_of);
  if (output == loader.output().end() || loader.stage_size() > kMaxStages) return {};
  std::vector<int> found;
  // The graph is not validated yet, and may have a cycle.
  std::set<std::string_view> entered;
  for (std::vector<std::string_view> waiting = {without_alias(*output)}; !waiting.empty();) {
    const std::string_view name = stage_of(waiting.back());
    waiting.pop_back();
    const auto stage = std::ranges::find(loader.stage(), name, &schema::StageConfig::name);
    if (stage == loader.stage().end() || !entered.insert(name).second) continue;
    if (((*stage).*is_wanted)()) found.push_back(static_cast<int>(stage - loader.stage().begin()));
    waiting.insert(waiting.end(), stage->input().begin(), stage->input().end());
  }
  return found;
}

void set_directory(const std::string& directory, schema::RootConfig& root, const Field& at) {
  const auto stages =
      training_stages(root.data_loader(), &schema::StageConfig::has_file_path_provider);
  if (stages.empty()) {
    return at.refuse("has no file_path_provider that feeds training, which --data needs",
                     "add a loader, as in configs/tiny.textproto, or leave out the flag");
  }
  if (stages.size() > 1) {
    return at.refuse_at(
        "--data", fmt::format("{} folders feed training", stages.size()),
        "change one with --set 'data_loader.stage[N].file_path_provider.directory=DIR'");
  }
  schema::StageConfig& stage = *root.mutable_data_loader()->mutable_stage(stages.front());
  stage.mutable_file_path_provider()->set_directory(directory);
  stage.mutable_file_path_provider()->clear_glob();
  ((at / "stage")[stages.front()] / "file_path_provider.directory").set_place("--data");
}

void set_batch_size(int64_t size, schema::RootConfig& root, const Field& at) {
  const auto stages =
      training_stages(root.data_loader(), &schema::StageConfig::has_tensor_generator);
  if (stages.empty()) {
    return at.refuse("has no tensor_generator that feeds training, which --batch-size needs",
                     "add a loader, as in configs/tiny.textproto, or leave out the flag");
  }
  const Field field = (at / "stage")[stages.front()] / "tensor_generator.batch_size";
  field.set_place("--batch-size");
  if (size <= 0) return field.refuse(fmt::format("{} is not positive", size), "use at least 1");
  schema::StageConfig& stage = *root.mutable_data_loader()->mutable_stage(stages.front());
  stage.mutable_tensor_generator()->set_batch_size(static_cast<uint64_t>(size));
}

void set_peak_rate(float rate, schema::RootConfig& root, const Field& at) {
  float peak = 0;
  for (const schema::LrSchedule& rule : root.training().lr_schedule()) {
    for (const float value : rule.lr()) peak = std::max(peak, value);
  }
  if (peak == 0) {
    return at.refuse("has no positive rate for --lr to scale", "add lr_schedule { lr: 0.001 }");
  }
  for (schema::LrSchedule& rule : *root.mutable_training()->mutable_lr_schedule()) {
    for (float& value : *rule.mutable_lr()) value = static_cast<float>(double{value} * rate / peak);
  }
}

}  // namespace

void assign(const std::string& assignment, pb::Message& root, Field at, const std::string& flag) {
  const size_t equals = assignment.find('=');
  if (equals == std::string::npos) {
    return at.refuse_at(flag, "has no =", "write PATH=VALUE, as in training.max_grad_norm=10");
  }
  std::string_view path = std::string_view(assignment).substr(0, equals);
  for (pb::Message* owner = &root; owner != nullptr;) {
    const size_t dot = path.find('.');
    const std::optional<Step> step = find_step(path.substr(0, dot), *owner, at, flag);
    if (!step) return;
    if (dot == std::string_view::npos) {
      return replace(*step, assignment.substr(equals + 1), *owner, at, flag);
    }
    owner = enter(*step, *owner, at, flag);
    at = step->within(at);
    path.remove_prefix(dot + 1);
  }
}

void apply_overrides(const ConfigOverrides& overrides, schema::RootConfig& root, const Field& at) {
  for (const std::string& assignment : overrides.assignments)
    assign(assignment, root, at, "--set " + in_quotes(assignment));
  if (overrides.data_directory) set_directory(*overrides.data_directory, root, at / "data_loader");
  if (overrides.batch_size) set_batch_size(*overrides.batch_size, root, at / "data_loader");
  if (overrides.learning_rate)
    set_peak_rate(*overrides.learning_rate, root, at / "training.lr_schedule");
}

}  // namespace tabiya::leela
