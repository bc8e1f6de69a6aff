#include "tabiya/app/training/trial.h"

#include "tabiya/app/cli/clock.h"
#include "tabiya/app/cli/terminal.h"
#include "tabiya/app/data/outputs.h"
#include "tabiya/leela/io/folders.h"

namespace tabiya::app {

Flags trial_flags(const std::string& steps_help) {
  return {{.name = "--num-steps", .value = "N", .help = steps_help, .required = true},
          {"--batches", "FILE", "Take the batches from this file"},
          overwrite_flag()};
}

std::optional<std::string> result_file(const Arguments& arguments, const std::string& flag) {
  std::optional<std::string> file = arguments.text(flag);
  if (!file) return file;
  OutputGuard(arguments, {{.path = arguments.text("--config").value_or("")},
                          {.path = arguments.text("--batches").value_or("")}})
      .check(*file);
  leela::require_writable(std::filesystem::path(*file).parent_path());
  return file;
}

void log_now_and_then(const std::string& line) {
  static double due = 0;
  if (seconds_since_start() < due) return;
  due = seconds_since_start() + 1;
  log(line);
}

}  // namespace tabiya::app
