#include "tabiya/leela/run/changes.h"

#include <google/protobuf/util/message_differencer.h>

#include <array>
#include <map>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/config/sections.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/util/listing.h"
#include "tabiya/leela/util/messages.h"

namespace tabiya::leela {
namespace {

using Differencer = google::protobuf::util::MessageDifferencer;

class ChangeLister final : public Differencer::Reporter {
 public:
  using Message = google::protobuf::Message;
  using FieldPath = std::vector<Differencer::SpecificField>;

  void ReportDeleted(const Message& before, const Message& /*after*/,
                     const FieldPath& path) override {
    add("- ", before, path, &Differencer::SpecificField::index);
  }
  void ReportAdded(const Message& /*before*/, const Message& after,
                   const FieldPath& path) override {
    add("+ ", after, path, &Differencer::SpecificField::new_index);
  }
  void ReportModified(const Message& before, const Message& after, const FieldPath& path) override {
    if (path.back().field->message_type() != nullptr) return;  // Its fields have been listed.
    ReportDeleted(before, after, path);
    ReportAdded(before, after, path);
  }

  std::vector<std::string> lines;

 private:
  void add(std::string line, const Message& owner, const FieldPath& path,
           int Differencer::SpecificField::* index) {
    for (const Differencer::SpecificField& part : path) {
      line += part.field->name();
      if (part.*index >= 0) line += '[' + std::to_string(part.*index) + ']';
      line += &part == &path.back() ? ": " : ".";
    }
    lines.push_back(line + FieldValue{owner, path.back().field, path.back().*index}.text());
  }
};

/// Returns nothing if this version refuses the text, which must not cost a run its checkpoints.
std::optional<ModelSpec> model_in(const std::string& config_text) {
  try {
    return parse_config(config_text, "manifest").model;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

std::vector<std::string> model_changes(const Config& config, const Checkpoint& saved) {
  if (const std::optional<ModelSpec> model = model_in(saved.config_text)) {
    std::vector<std::string> lines = model_differences(config.model, *model, "the checkpoint");
    if (!lines.empty()) return lines;
  }
  const TrainingState& state = saved.state;
  return differences(parameter_outline(config.model),
                     state.parameters.empty() ? state.average : state.parameters);
}

void require_same_model(const Config& config, const Checkpoint& saved) {
  constexpr size_t kMaxLines = 30;
  const std::vector<std::string> lines = model_changes(config, saved);
  if (lines.empty()) return;
  const std::string cause = config.source + ": the model is not that of the checkpoint in " +
                            config.training.checkpoint_path + ":\n    " +
                            first_of(lines, kMaxLines, "\n    ");
  throw Error(cause, "fit the checkpoint to it with `tabiya migrate --config " + config.source +
                         " --add-new --overwrite` (a layer of another shape needs rules), or "
                         "restore the model (the checkpoint's manifest.json "
                         "holds its config), or set training.checkpoint.path to a new folder");
}

std::vector<std::string> config_changes(const std::string& before, const std::string& after) {
  const std::array configs = {stored_config(before), stored_config(after)};
  std::map<const google::protobuf::FieldDescriptor*, std::array<int, 2>> lengths;
  for (const size_t side : {0, 1}) {
    for_each_value(configs[side], [&](const FieldValue& value) {
      if (value.index >= 0) ++lengths[value.field][side];
      return true;
    });
  }
  // Blocks are paired by name, or else by position. A smart list pairs only equal elements, so it
  // shows an insertion well, but would print a changed block whole.
  ChangeLister lister;
  Differencer differencer;
  for (const auto& [list, length] : lengths) {
    const auto* block = list->message_type();
    if (const auto* name = block != nullptr ? block->FindFieldByName("name") : nullptr) {
      differencer.TreatAsMap(list, name);
    } else if (length[0] != length[1]) {
      differencer.TreatAsSmartList(list);
    }
  }
  differencer.ReportDifferencesTo(&lister);
  differencer.Compare(configs[0], configs[1]);
  return lister.lines;
}

bool changes_games_per_epoch(const Config& config, const Checkpoint& saved) {
  return stored_config(saved.config_text).training().schedule().chunks_per_network() !=
         config.training.games_per_epoch;
}

}  // namespace tabiya::leela
