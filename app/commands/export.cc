#include <fmt/core.h>

#include <regex>

#include "tabiya/app/training/settings.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/run/export.h"
#include "tabiya/leela/run/gate.h"
#include "tabiya/leela/run/ledger.h"

namespace tabiya::app {
namespace {

leela::Lc0Version parse_version(const std::string& text) {
  std::smatch parts;
  if (!std::regex_match(text, parts, std::regex(R"(v?(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}))?)"))) {
    throw Error(fmt::format("\"{}\" is not a version", text), "write it as in 0.31");
  }
  const auto number = [&](int part) {
    return static_cast<uint32_t>(std::stoi("0" + parts.str(part)));
  };
  return std::array{number(1), number(2), number(3)};
}

struct Export : ConfigCommand {
  Output file{*this, "--output", "FILE", "A net (.pb.gz, .pb, .txt.gz, .txt) or a .safetensors",
              kRequired};
  Switch swa{*this, "--export-swa", "Write the averaged (SWA) weights"};
  Value<leela::Lc0Version> version{
      *this,
      "--min-version",
      {"X.Y", parse_version},
      "The oldest lc0 that may load the net (default: the first that can)"};
  Overwrite overwrite{*this};

  Export() { hide({&config_flags.data, &config_flags.batch_size}); }
  Report run() override;
};

Report Export::run() {
  const std::string& output = *file;
  if (version && leela::is_safetensors(output))
    throw UsageError("--min-version has no effect on a .safetensors");
  leela::require_weights_name(output);
  machine.apply();
  const leela::Config config = config_flags.read();
  leela::RunLedger ledger(config);
  outputs().claim(output, &ledger);
  leela::Net net = leela::load_latest_weights(
      config, swa ? leela::WeightsCopy::kAverage : leela::WeightsCopy::kTrained, listener);
  leela::require_exportable(config, config_flags.shell_text(), net, output);
  const leela::Lc0Version needed = leela::min_lc0_version(net.model);
  if (version && *version < needed) {
    throw UsageError(
        fmt::format("--min-version: lc0 {} cannot play this model", leela::version_text(*version)),
        fmt::format("give {} or later, or leave the flag out", leela::version_text(needed)));
  }
  net.min_version = version;
  write_weights(*this, output, net, &ledger);
  Report report = {.text = fmt::format("Wrote the {}weights of step {} to {}\n",
                                       swa ? "averaged " : "", net.step, output),
                   .json = {{"step", net.step}, {"output", output}, {"swa", bool{swa}}}};
  if (leela::names_a_message(output)) report.append(min_version_report(version.value_or(needed)));
  return report;
}

}  // namespace

CommandInfo export_command() {
  return {"export", "Write a run's latest checkpoint as a net or a .safetensors",
          "tabiya export --config run.textproto --output net.pb.gz", create<Export>};
}

}  // namespace tabiya::app
