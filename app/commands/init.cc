#include <fmt/core.h>

#include "tabiya/app/training/settings.h"
#include "tabiya/leela/recipes/fine_tuning.h"
#include "tabiya/leela/recipes/preset.h"
#include "tabiya/leela/run/export.h"
#include "tabiya/leela/run/init.h"
#include "tabiya/leela/util/subprocess.h"

namespace tabiya::app {
namespace {

struct Init : ConfigCommand {
  Text weights{*this, "--weights", "FILE",
               "Start from a net or a .safetensors (default: random weights)",
               alias("--lczero-model")};
  Integer first_step{*this, "--override-training-steps", integer(0, kMaxStep),
                     "Start at step N (default: the net's, or 0)"};
  Overwrite overwrite{*this, {}, "Move an existing run and its nets to trash/ in its folder"};
  Switch keep_state{*this, "--keep-state",
                    "With --overwrite: start from that run's state, its moments included",
                    needs(overwrite)};
  Integer swa_count{*this, "--swa-initial-nets", integer(0, kMaxStep),
                    "Let the averaged weights count for N updates"};
  Switch no_copy_swa{*this, "--no-copy-swa",
                     "Do not set the averaged weights to those of --weights", needs(weights)};
  Switch ignore_mismatch{*this, "--ignore-config-mismatch",
                         "Take what fits from a net of another model", needs(weights)};
  Text orbax{*this, "--orbax", "DIR", "Go on from lczero-training's checkpoint in this folder",
             excludes(weights, keep_state, swa_count, first_step)};
  Switch dry_run{*this, "--dry-run", "Check everything, and write nothing"};

  Report run() override {
    machine.apply();
    leela::InitOptions options = {.seed = machine.seed(),
                                  .weights = weights,
                                  .step = first_step,
                                  .overwrite = overwrite,
                                  // lc0-init keeps a state whenever there is one.
                                  .keeps_state = keep_state || (is_upstream && overwrite),
                                  .copies_average = !no_copy_swa,
                                  .average_count = swa_count,
                                  .ignores_mismatch = ignore_mismatch,
                                  .is_dry_run = dry_run};
    if (orbax)
      options.orbax_leaves = [this] {
        return leela::PythonHelper("--orbax", "orbax", *orbax).read();
      };
    const leela::Config config = config_flags.read();
    if (keep_state) leela::require_checkpoint(config);
    if (config.name == leela::kFineTuning)
      options.other_nets =
          leela::FineTuning::nets_in(std::filesystem::path(config.source).parent_path());
    const auto [step, folder] = leela::init_run(config, options, listener);
    return {
        .text = fmt::format("{} the checkpoint of step {} to {}\n",
                            options.is_dry_run ? "Would write" : "Wrote", step, folder.string()),
        .json = {{"step", step}, {"checkpoint", folder.string()}}};
  }
};

}  // namespace

CommandInfo init_command() {
  return {"init", "Start a run from random weights, a net, or a run of lczero-training",
          "tabiya init --config run.textproto --weights net.pb.gz", create<Init>};
}

}  // namespace tabiya::app
