#include "tabiya/app/training/preset_run.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "tabiya/app/cli/clock.h"
#include "tabiya/app/cli/terminal.h"
#include "tabiya/app/training/batches.h"
#include "tabiya/app/training/session.h"
#include "tabiya/engine/base/threads.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/config/preset.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/run/folder.h"

namespace tabiya::app {
namespace {

namespace fs = std::filesystem;

constexpr const char* kConfigName = "config.textproto";

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

/// As one word of a POSIX shell.
std::string shell_word(const std::string& text) {
  constexpr const char* kPlain =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-+./";
  if (text.find_first_not_of(kPlain) == std::string::npos) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? R"('\'')" : std::string(1, c);
  return word + "'";
}

/// It keeps quiet, since the run's own loader will name the same bad games.
leela::Loader trial_loader(const leela::LoaderSpec& spec) {
  const auto ignore = [](const std::string&) {};
  return {spec, {.threads = thread_count(), .notice = ignore, .warning = ignore}};
}

bool both_shares_have_games(const leela::LoaderSpec& spec) {
  try {
    leela::Loader loader = trial_loader(spec);
    return std::ranges::all_of(spec.outputs, [&](const auto& output) {
      bool has_position = false;
      loader.each_position_once(output.first, [&](const leela::Batch&) {
        has_position = true;
        return false;
      });
      return has_position;
    });
  } catch (const Error&) {
    return false;  // The folder as a whole has been read, so one share is empty or all bad.
  }
}

/// How many steps fit into what is left of `seconds`, judged by a few on throwaway weights.
int64_t steps_within(double seconds, const leela::Config& config, leela::BatchSource& batches) {
  constexpr double kShareForSteps = 0.95;  // The rest goes to saving and to held-out figures.
  leela::ModelSpec model = config.model;
  model.compute_dtype = leela::effective_dtype(model.compute_dtype);
  leela::Trainer trainer(model, config.training,
                         {.parameters = leela::initial_parameters(model, 0)});
  trainer.step(batches.next());  // The first one also allocates.
  const double start = seconds_since_start();
  double spent = 0;
  double steps = 0;
  for (; spent < std::min(seconds / 30, 20.0); ++steps) {
    trainer.step(batches.next());
    spent = seconds_since_start() - start;
  }
  const double fit = kShareForSteps * (seconds - start - spent) * steps / spent;
  return static_cast<int64_t>(std::clamp<double>(fit, 1, leela::kMostPresetSteps));
}

/// Looks at the games and the machine, and writes nothing.
std::string new_config_text(const Arguments& arguments, const PresetRequest& request) {
  // From here on, the chance that the hash holds out no game is too small to look into.
  constexpr int64_t kManyGames = 10'000;
  const leela::ConfigOverrides overrides = overrides_of(arguments);
  leela::PresetPlan plan = {.name = request.name,
                            .data = fs::absolute(request.data).lexically_normal(),
                            .out = fs::absolute(request.out).lexically_normal(),
                            .holds_out = true,
                            .batch_size = request.batch_size.value_or(
                                leela::preset_batch_size(request.name, thread_count())),
                            .dtype = leela::effective_dtype(DType::kBF16)};
  const auto draft = [&] {
    return leela::parse_config(leela::preset_config_text(plan), request.out / kConfigName,
                               {.assignments = overrides.assignments});
  };
  draft();  // A bad --set is refused before the games are read.

  leela::Loader games = trial_loader(all_games_in(request.data, plan.batch_size, {}));
  games.stream("").next();  // Fails if no game is usable.
  plan.games = games.counts("").games;
  plan.steps = request.steps.value_or(leela::preset_default_steps(plan));
  plan.holds_out = plan.games >= kManyGames || both_shares_have_games(draft().loader);
  if (!plan.holds_out) {
    log("there are too few games to hold some out, so all are trained on, and every figure is on "
        "training data");
  }
  if (request.seconds) {
    log("timing some steps, to fit the run into " + format_duration(*request.seconds));
    plan.steps = steps_within(*request.seconds, draft(), games.stream(""));
  }
  log(fmt::format("planned {} steps of {} positions on {} game{}", plan.steps, plan.batch_size,
                  plan.games, plan.games == 1 ? "" : "s"));
  const leela::Config config = draft();
  return overrides.assignments.empty() ? leela::preset_config_text(plan) : config.text;
}

void check_belongs(const leela::Config& config, const PresetRequest& request) {
  if (config.name != request.name && std::ranges::count(leela::preset_names(), config.name) > 0) {
    throw Error(
        fmt::format("{}: is of the preset {}, not {}", config.source, config.name, request.name),
        "use another --out");
  }
  // A copied folder must not train on in the original.
  const fs::path here = request.out / "checkpoints";
  if (is_there(here) && !lies_in(config.training.checkpoint_path, request.out)) {
    throw Error(fmt::format("{}: keeps its checkpoints in {}, not in {}", config.source,
                            config.training.checkpoint_path, here.string()),
                "if the folder was moved or copied, correct the paths in that file");
  }
}

/// Adds a warm-up and decay to the file if its schedule ends short of `steps`. True if it did.
bool lengthen(const leela::Config& config, int64_t steps) {
  const std::optional<int64_t> end = leela::end_of(config.training.schedule);
  if (!end) return false;
  const std::vector<int64_t> saved = leela::survey_folder(config.training.checkpoint_path).steps;
  const int64_t from = std::max(*end, saved.empty() ? 0 : saved.back());
  if (steps <= from) return false;
  const std::optional<std::string> text = leela::with_further_decay(
      read_file(config.source, 1 << 20), config.training.schedule, from, steps);
  if (!text) {
    throw Error(fmt::format("{}: the rate is 0 from step {} on", config.source, *end),
                fmt::format("add an lr_schedule with starting_step: {}", from));
  }
  write_file(config.source, *text);
  log(fmt::format("added a warm-up and decay from step {} to {} to {}", from, steps,
                  config.source));
  return true;
}

/// The result's net, or the one that an earlier call exported at its step, or an empty name.
std::string net_of(const SessionResult& result, const leela::Config& config) {
  if (!result.net.empty() || config.exports.destinations.empty()) return result.net;
  const std::string file = leela::expand_destination(config.exports.destinations[0], result.step);
  return is_there(file) ? file : "";
}

}  // namespace

Report train_preset(const Arguments& arguments, const PresetRequest& request) {
  const Settings settings = apply_settings(arguments);
  leela::RunOptions options = run_options_of(arguments, settings);
  if (lies_in(request.out, request.data)) {
    throw UsageError("--out lies within --data, so the nets would be taken for games",
                     "use another --out");
  }
  const fs::path file = request.out / kConfigName;
  const bool is_new = !is_there(file);
  if (is_new) {
    leela::require_writable(request.out);
    write_file(file, new_config_text(arguments, request));
  }
  log((is_new ? "wrote the config " : "using the config ") + file.string());

  leela::ConfigOverrides overrides = is_new ? leela::ConfigOverrides{} : overrides_of(arguments);
  overrides.data_directory = fs::absolute(request.data).lexically_normal();
  leela::Config config = leela::load_config(file, overrides);
  check_belongs(config, request);
  if (request.steps && lengthen(config, *request.steps)) {
    config = leela::load_config(file, overrides);
  }
  warn(config.warnings);

  // An edited schedule may have no end.
  const std::optional<int64_t> end = leela::end_of(config.training.schedule);
  const std::optional<int64_t> last = request.steps ? request.steps : end;
  if (request.seconds && last && !is_new) {
    options.time_limit = std::chrono::duration<double>(*request.seconds);
  }
  SessionResult result = train_session(arguments, config, options,
                                       last ? leela::UntilStep{*last} : goal_of(arguments));

  Report& report = result.report;
  report.json.push_back({"config", file.string()});
  if (end && result.step < *end) {
    report.text += fmt::format("The schedule goes on to step {}. To go on, repeat the command{}.\n",
                               *end, result.stopped ? "" : " without --steps");
  } else if (end) {
    report.text += fmt::format(
        "The schedule is finished. To train further:\n"
        "  tabiya train --preset {} --data {} --out {} --steps {}\n",
        request.name, shell_word(request.data), shell_word(request.out),
        std::min(2 * result.step, leela::kMostPresetSteps));
  }
  if (const std::string net = net_of(result, config); !net.empty()) {
    report.text += fmt::format("Net: {}\n", net);
    report.json.push_back({"net", net});
    if (net.ends_with(".safetensors")) return report;
    const std::string command = "lc0 --weights=" + shell_word(net);
    report.text += fmt::format("Play it with:\n  {}\n", command);
    report.json.push_back({"lc0_command", command});
  }
  return report;
}

}  // namespace tabiya::app
