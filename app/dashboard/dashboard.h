#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tabiya/app/cli/command.h"

namespace tabiya::app {

struct DashboardOptions {
  std::vector<std::string> command;  ///< This program's arguments, for the child that trains.
  /// If present, the child is the daemon, which is told to train by this config.
  std::optional<std::string> daemon_config;
  std::optional<std::string> log_file;
  std::optional<std::string> io_dump;
};

/// Shows the child until the user quits, and returns the lines of its result. Throws an Error if it
/// has failed.
Report run_dashboard(const DashboardOptions& options);

/// Returns the flags as they were given, as words for a child.
std::vector<std::string> words_of(const std::vector<Flag*>& flags, const Flag& left_out);

}  // namespace tabiya::app
