// The commands that fit a run's old checkpoints to its config.

#include <fmt/core.h>

#include "tabiya/app/training/settings.h"
#include "tabiya/leela/tools/run_tools.h"

namespace tabiya::app {
namespace {

Report paths_report(const char* field, const std::vector<leela::StateLeaf>& leaves) {
  std::string text;
  std::vector<std::string> names;
  for (const leela::StateLeaf& leaf : leaves) {
    text += fmt::format("rule {{ {}: {} }}\n", field, json_line(leaf.name));
    names.push_back(leaf.name);
  }
  return {text, {{fmt::format("{}s", field), names}}};
}

struct Migrate : ConfigCommand {
  Switch add_new{*this, "--add-new",
                 "Drop the layers that the model has lost, and give its new ones random weights"};
  Text rules{*this, "--rules-file", "FILE", "Rules that rename, drop or reset leaves"};
  Overwrite overwrite{*this, {}, "Write in place, and move the old checkpoint to trash/"};
  Output folder{*this, "--new-checkpoint", "DIR", "Write to this run's folder instead"};
  Integer step{*this, "--checkpoint-step", integer(0, kMaxStep),
               "The checkpoint to start from (default: the latest)"};
  Integer new_step{*this, "--new-checkpoint-step", integer(0, kMaxStep),
                   "The step of the result (default: the same)"};
  Switch dumps_old{*this, "--dump-source-paths", "Print a rule for each old leaf, and stop"};
  Switch dumps_new{*this, "--dump-destination-paths", "Print a rule for each new leaf, and stop"};

  Report run() override;
};

Report Migrate::run() {
  machine.apply();
  const leela::Config config = config_flags.read();
  const bool dumps = dumps_old || dumps_new;
  leela::RunMigration migration(config, step, {rules, add_new, machine.seed()},
                                /*locks=*/overwrite && !folder && !dumps, listener);
  const auto [common, gone, added] = migration.leaves().counts();
  log(fmt::format("the checkpoint's leaves: {} kept, {} gone, {} new", common, gone, added));
  Report report = {.json = {{"common", common}, {"gone", gone}, {"new", added}}};
  if (dumps_old) report.append(paths_report("from_path", migration.leaves().old_leaves()));
  if (dumps_new) report.append(paths_report("to_path", migration.leaves().new_leaves()));
  if (dumps && (folder || overwrite)) warn("no checkpoint is written, since paths are dumped");
  if (dumps) return report;

  const leela::Checkpoint result = migration.apply(new_step);
  report.json.push_back({"step", result.state.step});
  if (!folder && !overwrite) {
    report.text =
        "The migration would work. --overwrite writes it in place, and --new-checkpoint DIR "
        "elsewhere\n";
    return report;
  }
  const std::string written =
      migration.store(result, folder.value_or(config.training.checkpoint_path), overwrite);
  return report.append(
      {fmt::format("Wrote the checkpoint of step {} to {}\n", result.state.step, written),
       {{"checkpoint", written}}});
}

struct Backfill : ConfigCommand {
  Flag metrics{*this, "--metrics", "NAME", "Metrics of the config that have an npz_filename",
               kRequiredList};
  Integer min_step{*this, "--min-step", integer(0, kMaxStep), "The first step to take"};
  Integer max_step{*this, "--max-step", integer(0, kMaxStep), "The last step to take"};
  Text rules{*this, "--migration-config", "FILE", "Rules for checkpoints of an earlier model"};
  Switch add_new{*this, "--add-new", "Give those checkpoints fresh weights for what they lack"};

  Backfill() { hide({&config_flags.data, &config_flags.batch_size}); }

  Report run() override {
    const leela::BackfillOptions options = {.metrics = metrics.given,
                                            .first_step = min_step.value_or(0),
                                            .last_step = max_step.value_or(kMaxStep),
                                            .migration = {rules, add_new, machine.seed()},
                                            .device = machine.apply()};
    const leela::Config config = config_flags.read();
    machine.devices.announce(config.model.compute_dtype);
    const std::vector<int64_t> steps = leela::backfill_metrics(config, options, listener);
    return {fmt::format("Recorded steps {} to {} in {}\n", steps.front(), steps.back(),
                        config.metrics.folder),
            {{"steps", steps}}};
  }
};

}  // namespace

CommandInfo migrate_command() {
  return {"migrate", "Fit a checkpoint to a config whose model has changed",
          "tabiya migrate --config run.textproto --add-new --overwrite", create<Migrate>};
}

CommandInfo backfill_command() {
  return {"backfill", "Record metrics for the checkpoints that a run has kept",
          "tabiya backfill --config run.textproto --metrics validation", create<Backfill>};
}

}  // namespace tabiya::app
