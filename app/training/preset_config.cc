#include "tabiya/app/training/preset_config.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "tabiya/app/cli/terminal.h"
#include "tabiya/app/training/preset_plan.h"
#include "tabiya/app/training/progress.h"
#include "tabiya/app/training/settings.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/checkpoint/folder.h"
#include "tabiya/leela/loader/selection.h"
#include "tabiya/leela/recipes/preset.h"
#include "tabiya/leela/run/run_outputs.h"
#include "tabiya/leela/util/folders.h"
#include "tabiya/leela/util/text.h"

namespace tabiya::app {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxConfigBytes = 1 << 20;

/// The flag's path as the config will name it.
fs::path resolved(const char* flag, const fs::path& folder) {
  std::error_code error;
  fs::path path = fs::weakly_canonical(fs::absolute(folder), error);
  leela::require_success(error, folder, "find the folder");
  if (!leela::config_can_hold(path)) {
    throw UsageError(fmt::format("{}: its full path has a control character or is not UTF-8, so a "
                                 "config cannot name it",
                                 flag),
                     "rename it, or choose another");
  }
  return path;
}

}  // namespace

PresetConfig::PresetConfig(const Arguments& arguments, PresetRequest request, WithoutGames)
    : outputs_(arguments.outputs()),
      file_(request.out / leela::kPresetConfigName),
      request_(std::move(request)) {
  watch_for_pauses();
  const fs::path out = std::exchange(request_.out, resolved("--out", request_.out));
  request_.data = resolved("--data", request_.data);
  if (request_.from) request_.from = resolved("--from", *request_.from);
  outputs_.lock(out);
  stored_ = read();
  text_ = stored_ ? *stored_ : draft_config_text(arguments, request_);
  if (stored_) overrides_ = overrides_of(arguments);
  overrides_.data_directory = request_.data;
  parse();
  check_belongs();
  check_outputs();
}

PresetConfig::PresetConfig(const Arguments& arguments, PresetRequest request)
    : PresetConfig(arguments, std::move(request), WithoutGames{}) {
  if (stored_) {
    log("using the config " + file_.string());
  } else {
    text_ = new_config_text(arguments, request_);
    changes_.push_back("wrote the config " + file_.string());
    parse();
  }
  follow_data();
  if (request_.steps) lengthen(*request_.steps);
}

std::optional<fs::path> PresetConfig::check(const Arguments& arguments,
                                            const PresetRequest& request) {
  const PresetConfig file(arguments, request, WithoutGames{});
  const auto edit = file.stored_ ? file.with_requested_data() : std::nullopt;
  return edit ? std::optional<fs::path>(edit->previous) : std::nullopt;
}

void PresetConfig::store() const {
  if (changes_.empty()) return;
  if (read() != stored_) {
    throw Error(file_.string() + ": was changed while the run was starting", "repeat the command");
  }
  if (stored_) outputs_.claim_for_update(file_);
  outputs_.write(file_, text_);
  for (const std::string& change : changes_) log(change);
}

std::optional<std::string> PresetConfig::read() const {
  std::error_code ignored;
  if (!fs::exists(file_, ignored)) return std::nullopt;
  return leela::decode_text(read_file(file_, kMaxConfigBytes));
}

void PresetConfig::parse() { config_ = leela::parse_config(text_, file_, overrides_); }

void PresetConfig::check_belongs() const {
  const std::string& name = config_.name;
  const std::string& first = config_.training.initial_weights;
  if (request_.from ? first != *request_.from : name == leela::kFineTuning) {
    throw Error(fmt::format("{}: belongs to a run that started from {}", config_.source,
                            first.empty() ? "random weights" : first),
                "use another --out");
  }
  if (name != request_.name && std::ranges::count(leela::preset_names(), name) > 0) {
    throw Error(fmt::format("{}: was made for the preset {}, but {} was requested", config_.source,
                            name, request_.name),
                "use another --out");
  }
  // A copy of a run's folder must not keep writing to the original's checkpoints.
  const fs::path here = request_.out / "checkpoints";
  std::error_code ignored;
  if (fs::exists(here, ignored) &&
      !leela::lies_in(config_.training.checkpoint_path, request_.out)) {
    throw Error(fmt::format("{}: keeps its checkpoints in {}, not in {}", config_.source,
                            config_.training.checkpoint_path, here.string()),
                "if the folder was moved or copied, correct the paths in that file");
  }
}

void PresetConfig::check_outputs() const {
  std::vector<fs::path> other_nets;
  if (request_.from) {
    other_nets.push_back(request_.out / kBestNetName);
    outputs_.refuse_protected(other_nets.back());
  }
  const std::vector<int64_t> saved = leela::survey_folder(config_.training.checkpoint_path).steps;
  leela::RunOutputs(config_, other_nets).claim_all(saved.empty() ? 0 : saved.back());
}

std::optional<leela::DirectoryEdit> PresetConfig::with_requested_data() const {
  const leela::StageSpec* provider = config_.loader.stage_before<leela::ProviderSpec>("");
  return leela::with_directory(text_, provider->name, request_.data);
}

/// Other commands read the file, and must find the games that the run trains on.
void PresetConfig::follow_data() {
  auto edit = with_requested_data();
  std::error_code ignored;
  if (!edit || fs::equivalent(edit->previous, request_.data, ignored)) return;
  LogListener listener;
  leela::require_games(request_.data, listener);
  text_ = std::move(edit->text);
  changes_.push_back(fmt::format("--data wins: the directory in {} is now \"{}\", and was \"{}\"",
                                 config_.source, request_.data.string(), edit->previous));
  parse();
}

/// Adds a warm-up and decay if the schedule ends short of `steps`.
void PresetConfig::lengthen(int64_t steps) {
  const std::optional<int64_t> end = leela::end_of(config_.training.schedule);
  if (!end) return;
  const std::vector<int64_t> saved = leela::survey_folder(config_.training.checkpoint_path).steps;
  const int64_t from = std::max(*end, saved.empty() ? 0 : saved.back());
  if (steps <= from) return;
  auto text = leela::with_further_decay(text_, config_.training.schedule, from, steps);
  if (!text) {
    throw Error(fmt::format("{}: the learning rate is 0 from step {} on", config_.source, *end),
                fmt::format("add an lr_schedule with starting_step: {}", from));
  }
  warn_of_outgrown_config(text_, config_, request_);
  text_ = std::move(*text);
  changes_.push_back(fmt::format("added a warm-up and decay from step {} to {} to {}", from, steps,
                                 config_.source));
  parse();
}

bool has_preset_run(const fs::path& out) {
  std::error_code missing;
  return fs::exists(out / leela::kPresetConfigName, missing) ||
         !leela::survey_folder(out / "checkpoints").steps.empty();
}

Report train_on_new_games(const Arguments& arguments, const PresetRequest& request,
                          const std::vector<std::string>& names) {
  try {
    return train_preset(arguments, request);
  } catch (const Error&) {
    if (names.empty() || has_preset_run(request.out)) throw;
    for (const std::string& name : names) arguments.outputs().remove(request.data / name);
    std::error_code not_empty;
    fs::remove(request.data, not_empty);
    throw;
  }
}

}  // namespace tabiya::app
