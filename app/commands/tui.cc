#include "tabiya/app/dashboard/dashboard.h"
#include "tabiya/app/training/run_command.h"
#include "tabiya/leela/run/export.h"

namespace tabiya::app {
namespace {

struct Tui : RunCommand {
  /// These are the flags so far, which the daemon has too.
  const std::vector<Flag*> shared = flags;
  Output log_file{*this, "--logfile", "FILE", "Append the daemon's log to this file"};
  Output io_dump{*this, "--io-dump", "FILE", "Append each line of the protocol to this file"};
  Flag more{*this, "--daemon-flag", "ARG",
            "Pass this on, as in --daemon-flag=--no-upload; repeatable", kRepeatable};

  Report run() override;
};

Report Tui::run() {
  if (json) throw UsageError("--json has no effect on the dashboard", "use `tabiya daemon`");
  if (!config_flags.file) throw UsageError("--config is required");
  // These flags may change the config, so then only the daemon can judge it.
  if (more.given.empty()) {
    const leela::Config config = leela::load_config(*config_flags.file, config_flags.overrides());
    leela::require_checkpoint(config);
    outputs().add_inputs(config);
  }
  if (log_file) outputs().claim_for_update(*log_file);
  if (io_dump) outputs().claim_for_update(*io_dump);
  follow_all_gpus();  // The daemon gets its config too late for that.
  std::vector<std::string> words = {"lc0-daemon"};
  words.insert(words.end(), more.given.begin(), more.given.end());
  std::ranges::copy(words_of(shared, config_flags.file), std::back_inserter(words));
  return run_dashboard({words, config_flags.file, log_file, io_dump});
}

}  // namespace

CommandInfo tui_command() {
  return {"tui", "Run the daemon under a dashboard", "tabiya tui --config run.textproto",
          create<Tui>};
}

}  // namespace tabiya::app
