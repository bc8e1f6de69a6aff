#include "tabiya/app/play/engine_flags.h"

#include <fmt/core.h>

#include <utility>

#include "tabiya/leela/util/duration.h"

namespace tabiya::app {

OptionFlag::OptionFlag(Command& command, std::string flag_name, std::string help_text)
    : Flag(command, std::move(flag_name), "NAME=VALUE", std::move(help_text), kRepeatable) {}

void OptionFlag::apply(leela::EngineOptions& options) const {
  try {
    for (const auto& setting : settings) leela::set_option(options, setting.name, setting.value);
  } catch (const Error& error) {
    throw UsageError(name + ": " + error.what());
  }
}

leela::ContestantDefaults PlayerFlags::apply() const {
  return {.nodes = nodes.value_or(0),
          .device = machine.apply(),
          .precision = precision.get(),
          .on_warning = [](const std::string& line) { warn(line); }};
}

std::string time_left(const ProgressLine& line, int64_t done, int64_t total) {
  const double seconds_each = line.elapsed() / static_cast<double>(done);
  return leela::format_duration(seconds_each * static_cast<double>(total - done)) + " left";
}

}  // namespace tabiya::app
