#include "tabiya/leela/run/export.h"

#include <fmt/core.h>

#include <regex>

#include "tabiya/app/training/progress.h"
#include "tabiya/app/training/settings.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/run/checkpoint.h"

namespace tabiya::app {
namespace {

std::optional<std::array<uint32_t, 3>> min_version_of(const Arguments& arguments) {
  const std::optional<std::string> text = arguments.text("--min-version");
  if (!text) return std::nullopt;
  std::smatch parts;
  if (!std::regex_match(*text, parts, std::regex(R"(v?(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}))?)"))) {
    throw UsageError(fmt::format("--min-version: \"{}\" is not a version", *text),
                     "write it as in 0.31");
  }
  const auto number = [&](int part) {
    return static_cast<uint32_t>(std::stoi("0" + parts.str(part)));
  };
  return std::array{number(1), number(2), number(3)};
}

Report export_weights(const Arguments& arguments) {
  const std::string output = *arguments.text("--output");
  const bool swa = arguments.has("--export-swa");
  const auto version = min_version_of(arguments);
  if (version && output.ends_with(".safetensors"))
    throw UsageError("--min-version has no effect on a .safetensors");
  leela::refuse_checkpoint_part(output);
  apply_settings(arguments);
  const leela::Config config = read_config(arguments);
  LogListener listener;
  leela::Net net = leela::load_latest_weights(
      config, swa ? leela::WeightsCopy::kAverage : leela::WeightsCopy::kTrained, listener);
  if (version) net.min_version = *version;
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
      .flags = config_flags() +
               Flags{{.name = "--output",
                      .value = "FILE",
                      .help = "A net (.pb.gz, .pb, .txt.gz, .txt) or a .safetensors",
                      .required = true},
                     {"--export-swa", "", "Write the averaged weights"},
                     {"--min-version", "X.Y",
                      "The oldest lc0 that may load the net (default: the first that can)"}},
      .run = export_weights,
  };
}

}  // namespace tabiya::app
