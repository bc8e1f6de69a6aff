#include "tabiya/leela/run/export.h"

#include <fmt/core.h>

#include "tabiya/app/training/progress.h"
#include "tabiya/app/training/settings.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/run/checkpoint.h"

namespace tabiya::app {
namespace {

Report export_weights(const Arguments& arguments) {
  const std::string output = *arguments.text("--output");
  const bool swa = arguments.has("--export-swa");
  leela::refuse_checkpoint_part(output);
  apply_settings(arguments);
  const leela::Config config = read_config(arguments);
  LogListener listener;
  const leela::Net net = leela::load_latest_weights(
      config, swa ? leela::WeightsCopy::kAverage : leela::WeightsCopy::kTrained, listener);
  leela::save_weights(output, net);
  return {.text = fmt::format("Wrote the {}weights of step {} to {}\n", swa ? "averaged " : "",
                              net.step, output),
          .json = {{"step", net.step}, {"output", output}, {"swa", swa}}};
}

}  // namespace

Command export_command() {
  return {
      .name = "export",
      .summary = "Write the latest checkpoint as a weights file",
      .example = "tabiya export --config run.textproto --output net.pb.gz",
      .flags = config_flags() + Flags{{.name = "--output",
                                       .value = "FILE",
                                       .help = "A net (.pb.gz, .pb) or a .safetensors",
                                       .required = true},
                                      {"--export-swa", "", "Write the averaged weights"}},
      .run = export_weights,
  };
}

}  // namespace tabiya::app
