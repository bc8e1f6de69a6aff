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
                 "Drop what the model has lost, and start what it has gained afresh"};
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
  log(fmt::format("{} leaves are common, {} are gone, and {} are new", common, gone, added));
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

}  // namespace

CommandInfo migrate_command() {
  return {"migrate", "Fit a checkpoint to a config whose model has changed",
          "tabiya migrate --config run.textproto --add-new --overwrite", create<Migrate>};
}

}  // namespace tabiya::app
