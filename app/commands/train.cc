#include <fmt/core.h>

#include "tabiya/app/cli/terminal.h"
#include "tabiya/app/training/batches.h"
#include "tabiya/app/training/progress.h"
#include "tabiya/app/training/settings.h"
#include "tabiya/app/training/stop_signals.h"
#include "tabiya/leela/run/run.h"

namespace tabiya::app {
namespace {

leela::Goal goal_of(const Arguments& arguments) {
  arguments.allow_one_of({"--steps", "--time", "--until"});
  if (const auto count = arguments.integer("--steps", {1, kMaxStep})) {
    return leela::MoreSteps{*count};
  }
  if (const auto step = arguments.integer("--until", {0, kMaxStep})) return leela::UntilStep{*step};
  if (const auto seconds = arguments.seconds("--time")) {
    return leela::ForDuration{std::chrono::duration<double>(*seconds)};
  }
  return leela::FinishEpoch{};
}

leela::RunOptions options_of(const Arguments& arguments, const Settings& settings) {
  leela::RunOptions options{
      .seed = settings.seed,
      .from_step = arguments.integer("--from-step", {0, kMaxStep}),
      .checkpoint_steps = arguments.integer("--save-every-steps", {1, kMaxStep})};
  if (const auto seconds = arguments.seconds("--save-every")) {
    options.checkpoint_interval = std::chrono::duration<double>(*seconds);
  }
  return options;
}

Report report_of(const leela::Run& run, const leela::TrainSummary& summary,
                 const Progress& progress) {
  Report report{
      .text = fmt::format("{} step {} after {} step{}\n", summary.stopped ? "Stopped at" : "At",
                          run.step(), summary.steps, summary.steps == 1 ? "" : "s"),
      .json = {{"step", run.step()},
               {"steps", summary.steps},
               {"skipped_steps", summary.skipped_steps},
               {"resumed", run.resumed()},
               {"stopped", summary.stopped},
               {"dtype", std::string(name_of(run.model().compute_dtype))},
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

Report train(const Arguments& arguments) {
  const leela::Goal goal = goal_of(arguments);
  const Settings settings = apply_settings(arguments);
  leela::RunOptions options = options_of(arguments, settings);
  const leela::Config config = read_config(arguments);
  warn(config.training_warnings);
  const Batches batches = open_batches(arguments, config, settings);

  Progress progress;
  options.stop = &catch_stop_signals();
  leela::Run run(config, options, *batches.source, progress);
  announce_compute(run.model().compute_dtype);
  progress.start({.step = run.last_step(goal), .seconds = arguments.seconds("--time")});
  const leela::TrainSummary summary = run.train(goal);
  progress.finish();
  return report_of(run, summary, progress);
}

}  // namespace

Command train_command() {
  return {
      .name = "train",
      .summary = "Resume a run, or start one, and train to the end of the epoch",
      .example = "tabiya train --config run.textproto --batches batches.safetensors --time 2h",
      .flags = config_flags() +
               Flags{{"--batches", "FILE", "Train on these batches, in order and cycling"},
                     {"--steps", "N", "Train N more steps"},
                     {"--time", "DURATION", "Train for this long, as in 90s, 20m or 2h30m"},
                     {"--until", "N", "Train up to step N"},
                     {"--from-step", "N", "Go back to the checkpoint of step N first"},
                     {"--save-every", "DURATION", "The time between checkpoints (default: 10m)"},
                     {"--save-every-steps", "N", "Also checkpoint at each multiple of N steps"}},
      .run = train,
  };
}

}  // namespace tabiya::app
