#include "tabiya/app/training/session.h"

#include <fmt/core.h>

#include <algorithm>

#include "tabiya/app/cli/signals.h"
#include "tabiya/app/training/progress.h"
#include "tabiya/app/web/report_file.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/run/best_net.h"
#include "tabiya/leela/run/validation.h"
#include "tabiya/leela/util/shell.h"

namespace tabiya::app {
namespace {

Report report_of(const leela::Run& run, const leela::TrainSummary& summary,
                 const Progress& progress, int ranks) {
  Report report{
      .text = fmt::format("{} step {} after {} step{}\n", summary.stopped ? "Stopped at" : "At",
                          run.step(), summary.steps, summary.steps == 1 ? "" : "s"),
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
  if (!progress.last_checkpoint().empty()) {
    report.text += fmt::format("Checkpoint: {}\n", progress.last_checkpoint());
    report.json.push_back({"checkpoint", progress.last_checkpoint()});
  }
  for (const std::string& file : progress.last_exports()) {
    report.text += fmt::format("Weights: {}\n", file);
  }
  return report;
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

Report best_net_report(const leela::BestNet& best) {
  const leela::BestNet::MoveMatch match = best.move_match().value();
  Json json = {{"after", match.best},
               {"last", match.last},
               {"noise", match.noise()},
               {"positions", match.positions},
               {"held_out", match.provenance == leela::Provenance::kHeldOut}};
  std::string text = fmt::format("Move match on {} {} positions: ", match.positions,
                                 leela::label_of(match.provenance));
  if (match.initial) json.push_back({"before", *match.initial});
  const double noise = 100 * match.noise();
  if (match.last_step == 0) {
    text += fmt::format(
        "{:.1f}% before (±{:.1f})\n"
        "No trained weights have been measured yet, so the best net is the first\n",
        100 * match.best, noise);
  } else if (best.step() == 0) {
    text += fmt::format(
        "{:.1f}% before, {:.1f}% at step {} (each ±{:.1f})\n"
        "Training has not helped, so the best net is that of step 0\n",
        100 * match.best, 100 * match.last, match.last_step, noise);
  } else {
    if (match.initial) text += fmt::format("{:.1f}% before, ", 100 * *match.initial);
    text +=
        fmt::format("{:.1f}% after (each ±{:.1f})\nThe best net is that of step {}{}\n",
                    100 * match.best, noise, best.step(),
                    best.is_chosen() ? "" : ", the latest: there are too few games to choose on");
  }
  return {text, {{"move_match", json}, {"best_step", best.step()}}};
}

using leela::shell_word;

/// With one node, lc0 then draws each move with the policy's own probability.
constexpr const char* kLikeAPerson = " --temperature=1 --policy-softmax-temp=1";
constexpr const char* kOursLikeAPerson =
    " --option Nodes=1 --option Temperature=1 --option PolicyTemperature=1";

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
  const std::unique_ptr<leela::RunData> data = open_data(config, options);
  Progress progress;
  options.chooses_best_net = !hooks.best_net.empty();
  if (!hooks.best_net.empty()) options.other_nets = {hooks.best_net};
  leela::Run run(config, options, data->source(), progress);
  if (hooks.on_start) hooks.on_start();
  machine.devices.announce(config.model.compute_dtype);
  const std::optional<int64_t> last_step = run.last_step(goal);
  leela::warn_of_zero_rate(config, last_step, run.step(), listener);
  if (last_step == run.step())
    log(fmt::format("nothing to train: the run is at step {}", run.step()));

  if (config.exports.upload) log("no net is uploaded, since only the daemon does that");

  run.validate();
  std::optional<leela::BestNet> best;
  if (options.chooses_best_net && leela::BestNet::is_possible(config, run))
    best.emplace(hooks.best_net, config, run, progress).update();
  progress.after_step = [&] {
    warn_of_fallbacks(run.device());
    if (best) best->update();
    if (hooks.after_step) hooks.after_step();
  };
  const auto* timed = std::get_if<leela::ForDuration>(&goal);
  progress.start({last_step, timed != nullptr ? std::optional(timed->time.count()) : std::nullopt});
  profile.start(run.device());
  const leela::TrainSummary summary = run.train(goal);
  progress.finish();
  const Report ops = profile.finish(run.device());
  if (best) best->update();

  Result result = {.report = report_of(run, summary, progress, job.ranks()),
                   .step = run.step(),
                   .stopped = summary.stopped};
  result.report.append(validation_report(run.validation()));
  result.report.append(fallback_report(run.device()));
  result.report.append(ops);
  if (!progress.last_exports().empty()) result.net = progress.last_exports().front();
  if (const leela::ValidationSample* reported = run.validation().reported_sample())
    result.better_step = reported->better_step();
  if (best && best->move_match()) {
    result.report.append(best_net_report(*best));
    result.net = hooks.best_net;
    if (best->is_chosen())
      result.better_step = best->step() < run.step() ? std::optional(best->step()) : std::nullopt;
  }
  return result;
}

leela::PresetFolder TrainingCommand::open_preset(leela::PresetRequest& request) {
  request.device = machine.apply();
  request.overrides = config_flags.overrides();
  request.overrides.encoding.clear();  // Here it is for the PGN files.
  request.job = job;
  request.seconds_used = seconds_since_start;
  request.was_paused = &watch_for_pauses();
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
  ReportUpdater page(request.out);
  Result result = train(config, options, goal,
                        {.on_start = [&] { folder.store(); },
                         .best_net = request.from ? request.out / leela::kBestNetName : "",
                         .after_step = [&] { page.update_if_due(); }});

  Report& report = result.report;
  report.json.push_back({"config", config.source});
  const std::optional<int64_t> end = leela::end_of(config.training.schedule);
  if (end && result.step < *end) {
    report.text += fmt::format("The schedule goes on to step {}. To go on, repeat the command{}.\n",
                               *end, result.stopped ? "" : " without --steps");
  } else if (end) {
    if (result.better_step) {
      report.text += fmt::format(
          "The validation loss was lower at step {}, so more steps on these games may do harm.\n",
          *result.better_step);
    }
    report.text += fmt::format(
        "The schedule is finished. To train further:\n"
        "  tabiya train {} --data {} --out {} --steps {}{}\n",
        request.from ? "--from " + shell_word(*request.from) : "--preset " + request.name,
        shell_word(request.data), shell_word(request.out),
        std::min(2 * result.step, leela::kMaxPresetSteps),
        machine.devices.device.shell_text() + machine.devices.strict_f32.shell_text());
  }
  report.append(page.finish());
  if (const std::string net = net_of(result, config); !net.empty()) {
    report.text += fmt::format("Net: {}\n", net);
    report.json.push_back({"net", net});
    if (leela::is_safetensors(net)) return report;
    const bool imitates = leela::PgnOrigin::exists_in(request.data);
    const std::string command = "lc0 --weights=" + shell_word(net) + (imitates ? kLikeAPerson : "");
    const std::string ours =
        "tabiya uci --net " + shell_word(net) + (imitates ? kOursLikeAPerson : "");
    report.text += fmt::format(
        "To play {}, give a chess GUI this engine:\n  {}\nOr lc0{}:\n  {}\n",
        imitates ? "like the games" : "it", ours,
        imitates ? ", with its search limited to one node (`go nodes 1`)" : "", command);
    report.json.push_back({"uci_command", ours});
    report.json.push_back({"lc0_command", command});
    report.append(play_report(request.out));
  }
  return report;
}

}  // namespace tabiya::app
