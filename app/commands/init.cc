#include "tabiya/leela/run/init.h"

#include <fmt/core.h>

#include "tabiya/app/training/progress.h"
#include "tabiya/app/training/settings.h"

namespace tabiya::app {
namespace {

Report init(const Arguments& arguments) {
  const Settings settings = apply_settings(arguments);
  const leela::InitOptions options{
      .seed = settings.seed,
      .weights = arguments.text("--weights"),
      .step = arguments.integer("--override-training-steps", {0, kMaxStep}),
      .overwrite = arguments.has("--overwrite"),
  };
  LogListener listener;
  const auto [step, folder] = leela::init_run(read_config(arguments), options, listener);
  return {.text = fmt::format("Wrote the checkpoint of step {} to {}\n", step, folder.string()),
          .json = {{"step", step}, {"checkpoint", folder.string()}}};
}

}  // namespace

Command init_command() {
  return {
      .name = "init",
      .summary = "Write a run's first checkpoint",
      .example = "tabiya init --config run.textproto --weights net.pb.gz",
      .flags =
          config_flags() +
          Flags{{.name = "--weights",
                 .value = "FILE",
                 .help = "Start from a net or a .safetensors (default: random weights)",
                 .alias = "--lczero-model"},
                {"--override-training-steps", "N", "Start at step N (default: the net's, or 0)"},
                {"--overwrite", "", "Move an existing run to trash/ in its folder"}},
      .run = init,
  };
}

}  // namespace tabiya::app
