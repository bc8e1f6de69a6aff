#include "tabiya/leela/checkpoint/folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/checkpoint/manifest.h"
#include "tabiya/leela/util/endings.h"
#include "tabiya/leela/util/folders.h"
#include "tabiya/leela/util/shell.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

std::optional<int64_t> step_named(const std::string& name) {
  int64_t step = -1;
  std::from_chars(name.data(), name.data() + name.size(), step);
  if (step < 0 || std::to_string(step) != name) return std::nullopt;
  return step;
}

/// The program that leaves such a name in a run's folder or in a step's, if there is one.
std::string program_behind(const std::string& name) {
  const auto holds = [&](const char* text) { return name.find(text) != std::string::npos; };
  if (name == "_CHECKPOINT_METADATA" || name == "_METADATA" || name == "default" ||
      name.ends_with(".ocdbt") || holds(".orbax-checkpoint-tmp")) {
    return "Orbax";
  }
  if (holds(".data-00000-of-") || name.ends_with(".index")) return "TensorFlow";
  return {};
}

[[noreturn]] void refuse_file_as_folder(const fs::path& file) {
  const auto is_named = [&](const char* ending) { return has_ending(file.native(), ending); };
  if (std::ranges::none_of(std::array{".pb.gz", ".pb", ".txt.gz", ".safetensors"}, is_named)) {
    throw Error(file.string() + ": is a file, not a folder of checkpoints",
                "set training.checkpoint.path to a folder");
  }
  throw Error(file.string() + ": is a net, not a folder of checkpoints",
              fmt::format("set training.checkpoint.path to a new folder, and start from the net "
                          "with `tabiya init --config CONFIG --weights {0}`; or train it further "
                          "with `tabiya train --from {0}`",
                          shell_word(file)));
}

}  // namespace

bool has_vanished(const fs::path& step_folder) {
  std::error_code ignored;
  return fs::symlink_status(step_folder, ignored).type() == fs::file_type::not_found;
}

FolderSurvey survey_folder(const fs::path& folder) {
  if (std::error_code missing; fs::is_regular_file(folder, missing)) refuse_file_as_folder(folder);
  FolderSurvey survey;
  int64_t last_vanished = -1;
  const auto look_at = [&](const std::string& name) {
    if (survey.other_program.empty()) survey.other_program = program_behind(name);
  };
  for (const std::string& name : entry_names(folder)) {
    const std::optional<int64_t> step = step_named(name);
    if (!step) {
      // Orbax has "default" only inside a step; up here it is somebody's own folder.
      if (name != "default") look_at(name);
      continue;
    }
    std::error_code code;
    const bool is_folder = fs::is_directory(folder / name, code);
    const std::vector<std::string> inside =
        is_folder ? entry_names(folder / name) : std::vector<std::string>();
    if (inside.empty() && has_vanished(folder / name)) {
      last_vanished = std::max(last_vanished, *step);
      continue;
    }
    require_success(code, folder / name, "read");
    if (is_folder) {
      if (inside.empty() || std::ranges::any_of(inside, is_checkpoint_file)) {
        survey.steps.push_back(*step);
        continue;
      }
      std::ranges::for_each(inside, look_at);
    }
    survey.obstacle = name;
  }
  std::ranges::sort(survey.steps);
  // If the latest checkpoint was pruned, its successor came after the listing.
  if (last_vanished > (survey.steps.empty() ? -1 : survey.steps.back()))
    return survey_folder(folder);
  return survey;
}

void refuse_other_program(const fs::path& folder, const FolderSurvey& survey) {
  if (survey.other_program.empty()) return;
  throw Error(fmt::format("{}: holds {} checkpoints, which tabiya neither resumes nor changes",
                          folder.string(), survey.other_program),
              "set training.checkpoint.path to a new folder, and run `tabiya init --config CONFIG` "
              "with `--orbax OLD_FOLDER`, or with `--weights NET` for a net that was exported");
}

fs::path upload_file(const fs::path& folder, int64_t step) {
  return folder / "uploads" / fmt::format("{}.pb.gz", step);
}

std::vector<int64_t> pending_uploads(const fs::path& folder) {
  std::vector<int64_t> steps;
  for (const std::string& name : entry_names(folder / "uploads")) {
    const std::optional<int64_t> step = step_named(name.substr(0, name.find('.')));
    if (step && upload_file(folder, *step).filename() == name) steps.push_back(*step);
  }
  std::ranges::sort(steps);
  return steps;
}

int64_t latest_step_in(const std::filesystem::path& folder) {
  const std::vector<int64_t> steps = survey_folder(folder).steps;
  return steps.empty() ? 0 : steps.back();
}

}  // namespace tabiya::leela
