#include "tabiya/leela/recipes/preset_folder.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "tabiya/engine/base/threads.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/checkpoint/folder.h"
#include "tabiya/leela/config/edit.h"
#include "tabiya/leela/loader/scan.h"
#include "tabiya/leela/loader/selection.h"
#include "tabiya/leela/netfile/net_file.h"
#include "tabiya/leela/recipes/preset_fit.h"
#include "tabiya/leela/run/run_outputs.h"
#include "tabiya/leela/tools/packs.h"
#include "tabiya/leela/util/duration.h"
#include "tabiya/leela/util/folders.h"
#include "tabiya/leela/util/shell.h"
#include "tabiya/leela/util/text.h"
#include "tabiya/leela/util/usage_error.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxConfigBytes = 1 << 20;

/// The flag's path as the config will name it.
fs::path resolved(const char* flag, const fs::path& folder) {
  std::error_code error;
  fs::path path = fs::weakly_canonical(fs::absolute(folder), error);
  require_success(error, folder, "find the folder");
  if (!config_can_hold(path)) {
    throw UsageError(fmt::format("{}: its full path has a control character or is not UTF-8, so a "
                                 "config cannot name it",
                                 flag),
                     "rename it, or choose another");
  }
  return path;
}

}  // namespace

PresetFolder::PresetFolder(PresetRequest request, OutputOwner& outputs, RunListener& listener)
    : outputs_(outputs),
      listener_(listener),
      file_(request.out / kPresetConfigName),
      request_(std::move(request)) {
  const fs::path out = std::exchange(request_.out, resolved("--out", request_.out));
  request_.data = resolved("--data", request_.data);
  if (request_.from) request_.from = resolved("--from", *request_.from);
  outputs_.lock(out);
  stored_ = read();
  overrides_ = stored_ ? request_.overrides : ConfigOverrides();
  overrides_.data_directory = request_.data;
  if (stored_) {
    text_ = *stored_;
    parse();
  } else {
    // A draft has the model and the outputs, which are all that the checks need.
    config_ = preset_config(new_plan(request_.batch_size),
                            {request_.overrides.assignments, request_.data});
  }
  check_belongs();
  check_outputs();
}

std::optional<fs::path> PresetFolder::stored_data() const {
  const auto edit = stored_ ? with_requested_data() : std::nullopt;
  return edit ? std::optional<fs::path>(edit->previous) : std::nullopt;
}

void PresetFolder::prepare() {
  if (stored_) {
    listener_.notice("using the config " + file_.string());
  } else {
    plan_run();
  }
  follow_data();
  if (request_.steps) lengthen(*request_.steps);
}

void PresetFolder::store() const {
  if (changes_.empty()) return;
  if (read() != stored_) {
    throw Error(file_.string() + ": was changed while the run was starting", "repeat the command");
  }
  if (stored_) outputs_.claim_for_update(file_);
  outputs_.write(file_, text_);
  for (const std::string& change : changes_) listener_.notice(change);
}

std::optional<std::string> PresetFolder::read() const {
  std::error_code ignored;
  if (!fs::exists(file_, ignored)) return std::nullopt;
  return decode_text(read_file(file_, kMaxConfigBytes));
}

void PresetFolder::parse() { config_ = parse_config(text_, file_, overrides_); }

void PresetFolder::check_belongs() const {
  const std::string& name = config_.name;
  const std::string& first = config_.training.initial_weights;
  if (request_.from ? first != *request_.from : name == kFineTuning) {
    throw Error(fmt::format("{}: belongs to a run that started from {}", config_.source,
                            first.empty() ? "random weights" : first),
                "use another --out");
  }
  if (name != request_.name && std::ranges::count(preset_names(), name) > 0) {
    throw Error(fmt::format("{}: was made for the preset {}, but {} was requested", config_.source,
                            name, request_.name),
                "use another --out");
  }
  // A copy of a run's folder must not keep writing to the original's checkpoints.
  const fs::path here = request_.out / "checkpoints";
  std::error_code ignored;
  if (fs::exists(here, ignored) && !lies_in(config_.training.checkpoint_path, request_.out)) {
    throw Error(fmt::format("{}: keeps its checkpoints in {}, not in {}", config_.source,
                            config_.training.checkpoint_path, here.string()),
                "if the folder was moved or copied, correct the paths in that file");
  }
}

void PresetFolder::check_outputs() const {
  std::vector<fs::path> other_nets;
  if (request_.from) {
    other_nets.push_back(request_.out / kBestNetName);
    outputs_.refuse_protected(other_nets.back());
  }
  const std::vector<int64_t> saved = survey_folder(config_.training.checkpoint_path).steps;
  RunOutputs(config_, other_nets).claim_all(saved.empty() ? 0 : saved.back());
}

std::optional<DirectoryEdit> PresetFolder::with_requested_data() const {
  const StageSpec* provider = config_.loader.stage_before<ProviderSpec>("");
  return with_directory(text_, provider->name, request_.data);
}

PresetPlan PresetFolder::new_plan(std::optional<int64_t> batch_size) const {
  PresetPlan plan = {
      .name = request_.name, .data = request_.data, .out = request_.out, .holds_out = true};
  if (request_.from) plan.start = {*request_.from, load_net(*request_.from).net.model};
  plan.batch_size =
      batch_size.value_or(preset_batch_size(plan, thread_count() * request_.job.ranks()));
  return plan;
}

/// The plan is stored, so it must not rest on a timing that Ctrl-Z or SIGSTOP has spoilt.
int64_t PresetFolder::timed_steps(const PresetPlan& plan) const {
  // A tool that limits the processor's use pauses all the time, and then the timing is true.
  constexpr int kMaxTimings = 3;
  const double seconds = *request_.seconds;
  listener_.notice("timing some steps, to fit the run into " + format_duration(seconds));
  // As in the run, --data wins over a --set.
  const Config config = preset_config(
      plan, {.assignments = request_.overrides.assignments, .data_directory = request_.data});
  const LoaderSpec games = request_.job.share(config).loader_of(config.loader);
  int64_t steps = steps_within(seconds, request_.seconds_used(), config, games, request_.device);
  for (int timing = 1; timing < kMaxTimings; ++timing) {
    if (request_.was_paused == nullptr || !request_.was_paused->exchange(false)) break;
    listener_.notice("timing the steps again, since the program was paused");
    steps = steps_within(seconds, 0, config, games, request_.device);
  }
  return std::min(steps, request_.max_steps.value_or(steps));
}

void PresetFolder::plan_run() {
  const ReusedScans scans;
  const ConfigOverrides overrides = {.assignments = request_.overrides.assignments};
  PresetPlan plan = new_plan(request_.batch_size);
  plan.dtype = fastest_dtype(request_.device);
  fit_to_games(plan, overrides, listener_);
  if (request_.device.kind != Device::Kind::kCpu && !request_.batch_size && !plan.start) {
    plan.batch_size = preset_gpu_batch_size(plan);
  }
  plan.steps = request_.steps.value_or(preset_default_steps(plan));
  if (!plan.holds_out) {
    listener_.notice(
        "there are too few games to hold some out, so all are trained on, and every figure is on "
        "training data");
  }
  if (request_.seconds) plan.steps = timed_steps(plan);
  listener_.notice(fmt::format("planned {} steps of {} positions on {} game{}", plan.steps,
                               plan.batch_size, plan.games, plan.games == 1 ? "" : "s"));
  text_ = preset_config_text(plan, overrides);
  changes_.push_back("wrote the config " + file_.string());
  parse();
}

Goal PresetFolder::goal(RunOptions& options) const {
  // An edited schedule may have no end.
  const auto last = request_.steps ? request_.steps : end_of(config_.training.schedule);
  const std::chrono::duration<double> time(request_.seconds.value_or(0));
  if (!last) return request_.seconds ? Goal(ForDuration{time}) : Goal();
  if (request_.seconds && stored_) options.time_limit = time;
  return UntilStep{*last};
}

/// Other commands read the file, and must find the games that the run trains on.
void PresetFolder::follow_data() {
  auto edit = with_requested_data();
  std::error_code ignored;
  if (!edit || fs::equivalent(edit->previous, request_.data, ignored)) return;
  require_games(request_.data, listener_);
  text_ = std::move(edit->text);
  changes_.push_back(fmt::format("--data wins: the directory in {} is now \"{}\", and was \"{}\"",
                                 config_.source, request_.data.string(), edit->previous));
  parse();
}

/// Adds a warm-up and decay if the schedule ends short of `steps`.
void PresetFolder::lengthen(int64_t steps) {
  const std::optional<int64_t> end = end_of(config_.training.schedule);
  if (!end) return;
  const std::vector<int64_t> saved = survey_folder(config_.training.checkpoint_path).steps;
  const int64_t from = std::max(*end, saved.empty() ? 0 : saved.back());
  if (steps <= from) return;
  auto text = with_further_decay(text_, config_.training.schedule, from, steps);
  if (!text) {
    throw Error(fmt::format("{}: the learning rate is 0 from step {} on", config_.source, *end),
                fmt::format("add an lr_schedule with starting_step: {}", from));
  }
  PresetPlan plan = new_plan(config_.loader.batch_size());
  fit_to_games(plan, {}, listener_);
  plan.steps = steps;
  if (const auto differences = large_differences(config_, plan); !differences.empty()) {
    listener_.warning(
        fmt::format("{}: a new run of {} steps on these games would be set up otherwise:\n    {}\n"
                    "  fix: unless you chose the old values, train afresh with another --out",
                    config_.source, steps, fmt::join(differences, "\n    ")));
  }
  text_ = std::move(*text);
  changes_.push_back(fmt::format("added a warm-up and decay from step {} to {} to {}", from, steps,
                                 config_.source));
  parse();
}

bool has_preset_run(const fs::path& out) {
  std::error_code missing;
  return fs::exists(out / kPresetConfigName, missing) ||
         !survey_folder(out / "checkpoints").steps.empty();
}

std::optional<ImportCounts> provide_pgn_games(
    const ImportSpec& spec, const PgnOrigin& origin, const PresetRequest& request,
    OutputOwner& outputs, RunListener& listener,
    const std::function<void(const ImportCounts&)>& progress) {
  const fs::path& folder = request.data;
  std::optional<Temporary> temporary;
  fs::path converted;
  ImportCounts counts;
  const auto convert = [&](const ImportSpec& how) {
    converted = temporary.emplace(folder, Temporary::Kind::kFolder).path() / folder.filename();
    OutputOwner hidden(OutputOwner::Existing::kRefuseAll);
    counts = Packs(hidden, converted).add_pgn(how, listener, progress);
    require_converted(how, counts, listener);
    hidden.commit();
  };
  std::vector<std::string> old_names;
  if (const std::optional<PgnOrigin> stored = PgnOrigin::read(folder)) {
    const PgnOrigin::Match match = origin.compare_with(*stored);
    const bool is_intact = stored->is_intact(folder);
    bool is_same = is_intact && match == PgnOrigin::Match::kSame;
    if (is_intact && match == PgnOrigin::Match::kSameSizes) {
      // The games that have such an origin were converted with every result as a target.
      ImportSpec as_then = spec;
      as_then.uses_forfeit_results = true;
      convert(as_then);
      is_same = hold_same_games(folder, converted);
      if (is_same) origin.write(folder);
    }
    if (is_same) {
      listener.notice("using the games that were converted into " + folder.string());
      return std::nullopt;
    }
    if (has_preset_run(request.out)) {
      const char* cause = origin.has_pipe()
                              ? "holds games already, which cannot be compared with a pipe's"
                          : is_intact ? "holds games from other files or with other filters"
                                      : "its games have changed since they were converted";
      throw Error(fmt::format("{}: {}", folder.string(), cause),
                  "use another --out, or go on with those games: --data " + shell_word(folder));
    }
    old_names = stored->own_names(folder);
  }
  outputs.check_folder(folder, old_names);
  convert(spec);
  origin.write(converted);
  outputs.replace_folder(folder, converted, old_names);
  return counts;
}

void remove_unused_games(const PresetRequest& request, const std::vector<std::string>& names,
                         OutputOwner& outputs) {
  if (names.empty() || has_preset_run(request.out)) return;
  for (const std::string& name : names) outputs.remove(request.data / name);
  std::error_code not_empty;
  fs::remove(request.data, not_empty);
}

}  // namespace tabiya::leela
