#include "tabiya/app/training/session.h"

#include <fmt/core.h>

#include <algorithm>

#include "tabiya/app/cli/signals.h"
#include "tabiya/app/training/fine_tuning_report.h"
#include "tabiya/app/training/progress.h"
#include "tabiya/app/training/selfplay_session.h"
#include "tabiya/app/web/report_file.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/run/pacer.h"
#include "tabiya/leela/run/validation.h"
#include "tabiya/leela/util/command_text.h"
#include "tabiya/leela/util/plural.h"
#include "tabiya/leela/util/shell.h"

namespace tabiya::app {
namespace {

Report report_of(const leela::Run& run, const leela::TrainSummary& summary,
                 const Progress& progress, int ranks) {
  Report report{.text = fmt::format("{} step {} after {}\n", summary.stopped ? "Stopped at" : "At",
                                    run.step(), leela::count_of(summary.steps, "step")),
                .json = {{"step", run.step()},
                         {"steps", summary.steps},
                         {"skipped_steps", summary.skipped_steps},
                         {"resumed", run.resumed()},
                         {"stopped", summary.stopped},
                         {"dtype", std::string(name_of(run.model().compute_dtype))},
                         {"device", describe(run.device())},
                         {"ranks", ranks},
                         {"positions_per_s", progress.positions_per_second()},
                         {"exports", progress.last_exports()}}};
  if (const auto loss = progress.last_loss()) report.json.push_back({"loss", *loss});
  if (!progress.last_checkpoint().empty())
    report.json.push_back({"checkpoint", progress.last_checkpoint()});
  return report;
}

std::string saved_files(const Progress& progress) {
  std::string text;
  if (!progress.last_checkpoint().empty())
    text += fmt::format("Checkpoint: {}\n", leela::short_path(progress.last_checkpoint()));
  for (const std::string& file : progress.last_exports())
    text += fmt::format("Weights: {}\n", leela::short_path(file));
  return text;
}

/// Reports each sample's first and last metrics.
Report validation_report(const leela::Validation& validation) {
  Report report;
  Json outputs;
  for (const leela::ValidationSample* sample : validation.samples()) {
    Json::array_t list;
    for (const auto& [step, scores] : sample->first_and_last()) {
      const size_t width = std::to_string(sample->first_and_last().back().step).size();
      report.text += fmt::format("Step {:<{}}  {}\n", step, width, sample->describe(scores));
      list.emplace_back(Json{{"step", step},
                             {"held_out", sample->provenance() == leela::Provenance::kHeldOut},
                             {"positions", scores.positions},
                             {"loss", scores.loss},
                             {"unweighted_losses", scores.terms},
                             {"accuracies", scores.accuracies}});
    }
    outputs[sample->alias()] = list;
  }
  if (!outputs.empty()) report.json.push_back({"measured", std::move(outputs)});
  return report;
}

using leela::shell_word;

/// The result's net, or the one that an earlier call exported at its step, or an empty name.
std::string net_of(const TrainingCommand::Result& result, const leela::Config& config) {
  if (!result.net.empty() || config.exports.destinations.empty()) return result.net;
  const std::string file = leela::expand_destination(config.exports.destinations[0], result.step);
  std::error_code ignored;
  return std::filesystem::exists(file, ignored) ? file : "";
}

}  // namespace

TrainingCommand::Result TrainingCommand::train(const leela::Config& config,
                                               leela::RunOptions options, const leela::Goal& goal,
                                               const Hooks& hooks) {
  profile.claim();
  const std::unique_ptr<leela::RunData> data =
      open_data(config, options, {.sampled = std::bind_front(&Monitor::sampled, &monitor)});
  Progress progress;
  progress.monitor = &monitor;
  leela::FineTuning* const tuning = hooks.fine_tuning;
  if (tuning != nullptr) tuning->prepare(options);
  leela::Run run(config, options, data->source(), progress);
  if (hooks.on_start) hooks.on_start();
  machine.devices.announce(config.model.compute_dtype);
  const std::optional<int64_t> last_step = run.last_step(goal);
  monitor.follow(config, run, last_step);
  leela::warn_of_zero_rate(config, last_step, run.step(), listener);
  if (last_step == run.step())
    log(fmt::format("nothing to train: the run is at step {}", run.step()));

  if (config.exports.upload) log("no net is uploaded, since only the daemon does that");

  run.validate();
  if (tuning != nullptr) tuning->begin(run, progress);
  progress.after_step = [&] {
    warn_of_fallbacks(run.device());
    if (tuning != nullptr) tuning->after_step();
    if (hooks.after_step) hooks.after_step();
  };
  const auto* timed = std::get_if<leela::ForDuration>(&goal);
  progress.start({last_step, timed != nullptr ? std::optional(timed->time.count()) : std::nullopt});
  if (options.pacer) {
    options.pacer->on_new_end = [&](int64_t step) {
      progress.move_end(step);
      monitor.follow(config, run, step);
    };
  }
  profile.start(run.device());
  const leela::TrainSummary summary = run.train(goal);
  progress.finish();
  const Report ops = profile.finish(run.device());
  if (tuning != nullptr) tuning->end(run, summary);

  Result result = {.report = report_of(run, summary, progress, job.ranks()),
                   .step = run.step(),
                   .stopped = summary.stopped};
  if (hooks.lists_files) result.report.text += saved_files(progress);
  result.report.append(validation_report(run.validation()));
  result.report.append(fallback_report(run.device()));
  result.report.append(ops);
  if (!progress.last_exports().empty()) result.net = progress.last_exports().front();
  if (const leela::ValidationSample* reported = run.validation().reported_sample())
    result.better_step = reported->better_step();
  return result;
}

void TrainingCommand::complete(leela::PresetRequest& request) const {
  request.device = machine.apply();
  request.overrides = config_flags.overrides();
  request.overrides.encoding.clear();  // Here it is for the PGN files.
  request.job = job;
  request.seconds_used = seconds_since_start;
  request.was_paused = &watch_for_pauses();
}

leela::PresetFolder TrainingCommand::open_preset(leela::PresetRequest& request) {
  complete(request);
  return {request, outputs(), listener};
}

Report TrainingCommand::train_preset(leela::PresetRequest request,
                                     const std::vector<std::string>& new_games) {
  try {
    return run_preset(request);
  } catch (const Error&) {
    leela::remove_unused_games(request, new_games, outputs());
    throw;
  }
}

Report TrainingCommand::run_preset(leela::PresetRequest& request) {
  leela::RunOptions options = run_options();
  leela::PresetFolder folder = open_preset(request);
  folder.prepare();
  const leela::Config& config = folder.config();
  warn(config.warnings);

  const leela::Goal goal = folder.goal(options);
  std::optional<leela::FineTuning> tuning;
  if (request.from) tuning.emplace(config, request.out);
  ReportUpdater page(request.out);
  Result result = train(config, options, goal,
                        {.on_start = [&] { folder.store(); },
                         .fine_tuning = tuning ? &*tuning : nullptr,
                         .after_step = [&] { page.update_if_due(); },
                         .lists_files = false});
  if (job.group != nullptr) job.group->excuse();
  const auto engine =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("tabiya-uci");
  const auto tuned = tuning ? tuning->deliver(engine, outputs(), listener) : std::nullopt;

  Report& report = result.report;
  if (tuned) {
    report.append(fine_tuning_report(*tuned));
    result.net = tuned->net;
    if (tuned->is_chosen && tuned->best_step == result.step) result.better_step.reset();
    if (tuned->is_chosen && tuned->best_step < result.step) result.better_step = tuned->best_step;
  }
  const bool is_personal = tuned && tuned->personal;
  report.json.push_back({"config", config.source});
  const std::optional<int64_t> end = leela::end_of(config.training.schedule);
  if (end && result.step < *end) {
    report.text += fmt::format("The schedule goes on to step {}. To go on, repeat the command{}.\n",
                               *end, result.stopped ? "" : " without --steps");
  } else if (tuned && tuning->is_personal()) {
    report.text += is_personal
                       ? "To learn later games, repeat the command with a PGN that has them too.\n"
                       : "The net is not finished. To finish it, repeat the command.\n";
  } else if (end && result.better_step) {
    report.text += fmt::format(
        "The schedule is finished. The validation loss was lower at step {}, so a better net needs "
        "more games, not more steps.\n",
        *result.better_step);
  } else if (end) {
    report.text += fmt::format(
        "The schedule is finished. To train further:\n"
        "  {} train {}{} --data {} --out {} --steps {}{}\n",
        leela::program_word(),
        request.from ? "--from " + shell_word(config.training.initial_weights)
                     : "--preset " + request.name,
        request.teacher ? " --teacher " + shell_word(*request.teacher) : "",
        shell_word(request.data), shell_word(request.out),
        std::min(2 * result.step, leela::kMaxPresetSteps),
        machine.devices.device.shell_text() + machine.devices.strict_f32.shell_text());
  }
  report.append(page.finish());
  if (const std::string net = net_of(result, config); !net.empty()) {
    if (request.teacher && !result.stopped && !leela::is_safetensors(net))
      report.append(student_report(*this, config, net, *request.teacher));
    report.text += fmt::format("Net: {}\n", leela::short_path(net));
    report.json.push_back({"net", net});
    if (leela::is_safetensors(net)) return report;
    const bool imitates = leela::PgnOrigin::exists_in(request.data);
    const auto finished = !tuned ? std::nullopt : is_personal ? tuned->personal : tuned->earlier;
    const double temperature = finished ? finished->temperature : leela::HumanLevel().temperature;
    const int64_t nodes = finished ? finished->nodes : 1;
    // A GUI starts its engine in a folder of its own.
    const std::string weights = shell_word(std::filesystem::absolute(net));
    const std::string command =
        "lc0 --weights=" + weights + (imitates ? leela::lc0_human_flags(temperature) : "");
    const std::string ours = leela::program_word(/*from_any_folder=*/true) + " uci --net " +
                             weights + (imitates ? " --human" : "");
    report.text += fmt::format(
        "To play {}, give a chess GUI this engine:\n  {}\nOr lc0{}:\n  {}\n",
        imitates ? "like the games" : "it", ours,
        imitates ? fmt::format(", with its search limited by `go nodes {}`", nodes) : "", command);
    report.json.push_back({"uci_command", ours});
    report.json.push_back({"lc0_command", command});
    if (is_personal) {
      const std::string file = request.out / leela::kLichessBotConfigName;
      report.text += fmt::format("Or lichess-bot, once your token is in its config:\n  {}\n", file);
      report.json.push_back({"lichess_bot_config", file});
    }
    report.append(play_report(request.out));
  }
  return report;
}

}  // namespace tabiya::app
