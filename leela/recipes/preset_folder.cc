#include "tabiya/leela/recipes/preset_folder.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <regex>
#include <utility>

#include "tabiya/engine/base/threads.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/checkpoint/folder.h"
#include "tabiya/leela/config/edit.h"
#include "tabiya/leela/config/sections.h"
#include "tabiya/leela/config/text_format.h"
#include "tabiya/leela/loader/scan.h"
#include "tabiya/leela/loader/selection.h"
#include "tabiya/leela/netfile/net_file.h"
#include "tabiya/leela/recipes/base_net.h"
#include "tabiya/leela/recipes/companions.h"
#include "tabiya/leela/recipes/fine_tuning.h"
#include "tabiya/leela/recipes/preset_fit.h"
#include "tabiya/leela/run/pacer.h"
#include "tabiya/leela/run/run_outputs.h"
#include "tabiya/leela/tools/packs.h"
#include "tabiya/leela/tools/played_games.h"
#include "tabiya/leela/util/duration.h"
#include "tabiya/leela/util/folders.h"
#include "tabiya/leela/util/plural.h"
#include "tabiya/leela/util/shell.h"
#include "tabiya/leela/util/text.h"
#include "tabiya/leela/util/usage_error.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxConfigBytes = 1 << 20;

}  // namespace

fs::path path_for_config(const char* flag, const fs::path& given) {
  std::error_code error;
  fs::path path = fs::weakly_canonical(fs::absolute(given), error);
  require_success(error, given, "find it");
  if (!config_can_hold(path)) {
    throw UsageError(fmt::format("{}: its full path has a control character or is not UTF-8, so a "
                                 "config cannot name it",
                                 flag),
                     "rename it, or choose another");
  }
  return path;
}

namespace {

std::string replaced(const std::string& text, const std::string& pattern, const std::string& with) {
  return std::regex_replace(text, std::regex(pattern), with,
                            std::regex_constants::format_first_only);
}

/// Training's pool is the first in a preset's config.
std::string with_window(const std::string& text, int64_t games) {
  return replaced(text, R"(chunk_pool_size: *\d+)", fmt::format("chunk_pool_size: {}", games));
}

/// Only a personal run's own folder of games tells which it has trained on. With any other, those
/// could come to measure it.
void check_own_games(const Config& config, const fs::path& own, const fs::path& requested,
                     bool has_trained) {
  if (has_trained && !DatedGames::in(own)) {
    throw Error(
        own.string() + ": the run's games are gone, so it cannot tell which it has trained on",
        "put that folder back, or train afresh with another --out");
  }
  if (resolved_path(own) != requested) {
    throw Error(fmt::format("{}: belongs to a run on the games in {}, and other games may include "
                            "those that measure it",
                            config.source, own.string()),
                "go on with --data " + shell_word(own) + ", or use another --out");
  }
}

/// Adds the plan's stages for the selection games to a config that has none, before its outputs.
std::string with_selection(std::string text, const PresetPlan& plan) {
  const schema::RootConfig fresh = stored_config(preset_config(plan).text);
  schema::RootConfig added;
  schema::DataLoaderConfig& loader = *added.mutable_data_loader();
  for (const schema::StageConfig& stage : fresh.data_loader().stage()) {
    if (stage.name().starts_with(kSelectionAlias)) *loader.add_stage() = stage;
  }
  for (const std::string& output : fresh.data_loader().output()) {
    if (output.starts_with(kSelectionAlias)) loader.add_output(output);
  }
  const std::string block = editable_text(canonical_text(added));
  const size_t start = block.find("stage");
  return with_loader_fields(std::move(text), block.substr(start, block.rfind("\n}") - start));
}

}  // namespace

PresetFolder::PresetFolder(PresetRequest request, OutputOwner& outputs, RunListener& listener)
    : outputs_(outputs),
      listener_(listener),
      file_(request.out / kPresetConfigName),
      request_(std::move(request)) {
  const fs::path out = std::exchange(request_.out, path_for_config("--out", request_.out));
  request_.data = path_for_config("--data", request_.data);
  if (request_.from) request_.from = path_for_config("--from", *request_.from);
  if (request_.teacher) request_.teacher = path_for_config("--teacher", *request_.teacher);
  for (fs::path& net : request_.candidates) net = path_for_config("--from", net);
  outputs_.lock(out);
  stored_ = read();
  overrides_ = stored_ ? request_.overrides : ConfigOverrides();
  overrides_.data_directory = request_.data;
  if (stored_) {
    text_ = *stored_;
    parse();
    const fs::path first = config_.training.initial_weights;
    if (std::ranges::count(request_.candidates, first) > 0) request_.from = first;
  } else {
    // A draft has the model and the outputs, which are all that the checks need.
    PresetPlan draft = new_plan(request_.batch_size);
    if (request_.awaits_pgn && draft.start) draft.dated = {request_.data, 100, true};
    config_ = preset_config(draft, {request_.overrides.assignments, request_.data});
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
  follow_new_games();
  if (request_.steps) lengthen(*request_.steps);
}

void PresetFolder::store() const {
  if (changes_.empty()) return;
  if (read() != stored_) {
    throw Error(file_.string() + ": was changed while the run was starting", "repeat the command");
  }
  if (stored_) outputs_.claim_for_update(file_);
  if (!stored_ && request_.from) store_companions(new_companions_, request_.out, outputs_);
  outputs_.write(file_, text_);
  for (const std::string& change : changes_) listener_.notice(change);
}

std::optional<std::string> PresetFolder::read() const {
  std::error_code ignored;
  if (!fs::exists(file_, ignored)) return std::nullopt;
  return decode_text(read_file(file_, kMaxConfigBytes));
}

Config PresetFolder::parsed(const std::string& text) const {
  Config config = parse_config(text, file_, overrides_);
  if (!DatedGames::of(config.loader)) return config;
  // --data would also drop the glob that keeps the newest games from training.
  ConfigOverrides overrides = overrides_;
  overrides.data_directory.reset();
  return parse_config(text, file_, overrides);
}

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
  if (const std::optional<DatedGames> games =
          stored_ ? DatedGames::of(config_.loader) : std::nullopt)
    check_own_games(config_, games->folder, request_.data, last_saved_step() > 0);
  const std::optional<TeacherSpec>& teacher = config_.training.teacher;
  if (request_.teacher && !(teacher && teacher->net == *request_.teacher) &&
      !holds_games_of(request_.data, *request_.teacher)) {
    throw Error(fmt::format("{}: belongs to a run that does not learn from {}", config_.source,
                            request_.teacher->string()),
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
  if (request_.from) other_nets = FineTuning::nets_in(request_.out);
  for (const fs::path& net : other_nets) outputs_.refuse_protected(net);
  RunOutputs(config_, other_nets).claim_all(last_saved_step());
}

std::optional<DirectoryEdit> PresetFolder::with_requested_data() const {
  const StageSpec* provider = config_.loader.stage_before<ProviderSpec>("");
  return with_directory(text_, provider->name, request_.data);
}

PresetPlan PresetFolder::new_plan(std::optional<int64_t> batch_size) const {
  PresetPlan plan = {
      .name = request_.name, .data = request_.data, .out = request_.out, .holds_out = true};
  if (request_.from) plan.start = {*request_.from, load_net(*request_.from).net.model};
  if (request_.from) plan.dated = DatedGames::in(request_.data);
  plan.has_teachers_games = request_.teacher && holds_games_of(request_.data, *request_.teacher);
  if (!plan.has_teachers_games) plan.teacher = request_.teacher;
  plan.learning_rate = request_.overrides.learning_rate;
  plan.batch_size =
      batch_size.value_or(preset_batch_size(plan, thread_count() * request_.job.ranks()));
  return plan;
}

double PresetFolder::training_seconds() const {
  // A personal net is measured and trained further once the run has ended.
  const bool is_personal = request_.from && DatedGames::in(request_.data);
  if (!is_personal) return *request_.seconds;
  // Companions train on one rank, and measuring a joined net costs the square of the nets' number.
  const auto companions = static_cast<double>(new_companions_.size());
  const double nets = 1 + companions;
  return *request_.seconds /
         (1 + companions * request_.job.ranks() + nets * (kFinalTrainingShare + 0.15 * nets));
}

/// The plan is stored, so it must not rest on a timing that Ctrl-Z or SIGSTOP has spoilt.
int64_t PresetFolder::timed_steps(const PresetPlan& plan) {
  // A tool that limits the processor's use pauses all the time, and then the timing is true.
  constexpr int kMaxTimings = 3;
  listener_.notice("timing some steps, to fit the run into " + format_duration(*request_.seconds));
  const double seconds = training_seconds();
  // As in the run, --data wins over a --set.
  const Config config = preset_config(
      plan, {.assignments = request_.overrides.assignments, .data_directory = request_.data});
  const LoaderSpec games = request_.job.share(config).loader_of(config.loader);
  int64_t steps = steps_within(seconds, request_.seconds_used(), config, games, request_.device);
  for (int timing = 1; timing < kMaxTimings; ++timing) {
    if (request_.was_paused == nullptr || !request_.was_paused->exchange(false)) break;
    listener_.notice("timing the steps again, since the program was paused");
    seconds_lost_ = request_.seconds_used();
    steps = steps_within(seconds, 0, config, games, request_.device);
  }
  return std::min(steps, request_.max_steps.value_or(steps));
}

void PresetFolder::plan_run() {
  const ReusedScans scans;
  const ConfigOverrides overrides = {.assignments = request_.overrides.assignments};
  if (request_.candidates.size() > 1) {
    BaseNets nets =
        best_fitting_nets(request_.candidates, request_.data, request_.device, listener_);
    request_.from = std::move(nets.best);
    new_companions_ = std::move(nets.companions);
  }
  PresetPlan plan = new_plan(request_.batch_size);
  plan.dtype = fastest_dtype(request_.device);
  fit_to_games(plan, overrides, listener_);
  if (request_.device.kind != Device::Kind::kCpu && !request_.batch_size && !plan.start) {
    plan.batch_size = preset_gpu_batch_size(plan);
  }
  plan.steps = request_.steps.value_or(preset_default_steps(plan));
  if (!plan.holds_out && !plan.dated) {
    listener_.notice(
        "there are too few games to hold some out, so all are trained on, and every figure is on "
        "training data");
  }
  if (request_.seconds) timed_end_ = plan.steps = timed_steps(plan);
  listener_.notice(fmt::format("planned {} of {} on {}", count_of(plan.steps, "step"),
                               count_of(plan.batch_size, "position"),
                               count_of(plan.games, "game")));
  text_ = preset_config_text(plan, overrides);
  changes_.push_back("wrote the config " + file_.string());
  parse();
}

Goal PresetFolder::goal(RunOptions& options) {
  // An edited schedule may have no end.
  const auto last = request_.steps ? request_.steps : end_of(config_.training.schedule);
  const std::chrono::duration<double> time(request_.seconds.value_or(0));
  if (!last) return request_.seconds ? Goal(ForDuration{time}) : Goal();
  if (request_.seconds && stored_) options.time_limit = time;
  // A schedule from --set is the user's own.
  const RateSchedule& schedule = config_.training.schedule;
  if (last == timed_end_ && schedule.rules.size() == 1 && is_piecewise_linear(schedule)) {
    options.pacer = std::make_shared<Pacer>(
        Pacer::Options{.seconds = training_seconds(),
                       .clock = [this] { return request_.seconds_used() - seconds_lost_; },
                       .max_steps = request_.max_steps.value_or(kMaxPresetSteps),
                       .was_paused = request_.was_paused,
                       .reschedule = std::bind_front(&PresetFolder::move_end, this)});
  }
  return UntilStep{*last};
}

const Config* PresetFolder::move_end(int64_t from, int64_t to) {
  try {
    if (read() != text_) throw Error(file_.string() + ": has been edited");
    const std::string text = with_moved_end(text_, config_.training.schedule, from, to);
    const Config moved = parsed(text);
    outputs_.claim_for_update(file_);
    outputs_.write(file_, text);
    text_ = text;
    // The run refers to other parts of the config, so those stay in place.
    config_.text = moved.text;
    config_.training.schedule = moved.training.schedule;
  } catch (const Error& error) {
    listener_.warning(std::string("the run keeps its last step, and may not end on time: ") +
                      error.what());
    return nullptr;
  }
  listener_.notice(fmt::format("the speed has changed, so the run now ends at step {}", to));
  return &config_;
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

/// Extends a personal run whose folder has received games since its config was written. The further
/// steps take two passes over the new games, and over twice as many of those before them.
void PresetFolder::follow_new_games() {
  const std::optional<DatedGames> before = DatedGames::of(config_.loader);
  const std::optional<DatedGames> now = before ? DatedGames::in(before->folder) : std::nullopt;
  if (!now || now->count == before->count) return;
  if (now->count < before->count && last_saved_step() > 0) {
    throw Error(fmt::format("{}: has {} games, and the run had {}, so it may have trained on those "
                            "that would measure it",
                            now->folder.string(), now->count, before->count),
                "give all the earlier games, or use another --out");
  }
  text_ = replaced(text_, before->held_out_name(), now->held_out_name());
  text_ = replaced(text_, before->selection_name(), now->selection_name());
  if (now->has_selection && !before->has_selection) {
    PresetPlan plan = new_plan(config_.loader.batch_size());
    plan.games = now->count;
    text_ = with_selection(text_, plan);
  }
  const int64_t added = now->count - before->count;
  changes_.push_back(
      fmt::format("the run goes on with {} games, and had {}", now->count, before->count));
  if (added > 0 && end_of(config_.training.schedule)) {
    const bool is_finished = last_saved_step() >= last_planned_step();
    const int64_t window = std::min(3 * added, now->count);
    PresetPlan plan = new_plan(config_.loader.batch_size());
    fit_to_games(plan, {}, listener_);
    // An unfinished run has yet to learn the games of its present window.
    const StageSpec* pool = config_.loader.stage_before<PoolSpec>("");
    const int64_t pending =
        is_finished || pool == nullptr ? 0 : std::get<PoolSpec>(pool->kind).window;
    if (pending < now->count) text_ = with_window(text_, pending + window);
    if (request_.steps.value_or(0) <= last_planned_step())
      add_decay(last_planned_step() + 2 * window * plan.positions_per_game / plan.batch_size + 10);
  }
  parse();
}

int64_t PresetFolder::last_saved_step() const {
  return latest_step_in(config_.training.checkpoint_path);
}

/// The schedule must have an end.
int64_t PresetFolder::last_planned_step() const {
  return std::max(*end_of(config_.training.schedule), last_saved_step());
}

void PresetFolder::add_decay(int64_t last_step) {
  const int64_t from = last_planned_step();
  // The new rule gets the file's own peak, since --lr scales all rules alike.
  ConfigOverrides unscaled = overrides_;
  unscaled.learning_rate.reset();
  const RateSchedule schedule = parse_config(text_, file_, unscaled).training.schedule;
  auto text = with_further_decay(text_, schedule, from, last_step);
  if (!text) {
    throw Error(fmt::format("{}: the learning rate is 0 from step {} on", config_.source,
                            *end_of(config_.training.schedule)),
                fmt::format("add an lr_schedule with starting_step: {}", from));
  }
  text_ = std::move(*text);
  changes_.push_back(fmt::format("added a warm-up and decay from step {} to {} to {}", from,
                                 last_step, config_.source));
}

/// Adds a warm-up and decay if the schedule ends short of `steps`.
void PresetFolder::lengthen(int64_t steps) {
  if (!end_of(config_.training.schedule) || steps <= last_planned_step()) return;
  add_decay(steps);
  if (const auto games = DatedGames::of(config_.loader)) text_ = with_window(text_, games->count);
  PresetPlan plan = new_plan(config_.loader.batch_size());
  fit_to_games(plan, {}, listener_);
  plan.steps = steps;
  if (const auto differences = large_differences(config_, plan); !differences.empty()) {
    listener_.warning(
        fmt::format("{}: a new run of {} steps on these games would be set up otherwise:\n    {}\n"
                    "  fix: unless you chose the old values, train afresh with another --out",
                    config_.source, steps, fmt::join(differences, "\n    ")));
  }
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
  const auto convert_dated = [&](const std::optional<DatedGames>& earlier) {
    converted = temporary.emplace(folder, Temporary::Kind::kFolder).path() / folder.filename();
    const auto result = convert_by_date(spec, converted, earlier, listener, progress);
    if (result) counts = *result;
    return result.has_value();
  };
  const auto convert = [&](const ImportSpec& how) {
    converted = temporary.emplace(folder, Temporary::Kind::kFolder).path() / folder.filename();
    OutputOwner hidden(OutputOwner::Existing::kRefuseAll);
    counts = Packs(hidden, converted).add_pgn(how, listener, progress);
    require_converted(how, counts, listener);
    hidden.commit();
  };
  std::vector<std::string> old_names;
  bool is_extended = false;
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
    const bool has_run = has_preset_run(request.out);
    const std::optional<DatedGames> dated = is_intact ? DatedGames::in(folder) : std::nullopt;
    const bool may_extend = has_run && dated && request.from;
    if (may_extend && !is_same && convert_dated(dated)) {
      is_extended = counts.games_written > dated->count;
      is_same = !is_extended;
      if (is_same) origin.write(folder);
    }
    if (is_same && (has_run || dated.has_value() == request.from.has_value())) {
      listener.notice("using the games that were converted into " + folder.string());
      return std::nullopt;
    }
    if (has_run && !is_extended) {
      const char* cause = may_extend ? "holds games that these files and filters do not give, so "
                                       "they cannot extend the run"
                          : origin.has_pipe()
                              ? "holds games already, which cannot be compared with a pipe's"
                          : is_intact ? "holds games from other files or with other filters"
                                      : "its games have changed since they were converted";
      throw Error(fmt::format("{}: {}", folder.string(), cause),
                  "use another --out, or go on with those games: --data " + shell_word(folder));
    }
    old_names = stored->own_names(folder);
  }
  outputs.check_folder(folder, old_names);
  if (!request.from) convert(spec);
  if (request.from && !is_extended) convert_dated(std::nullopt);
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
