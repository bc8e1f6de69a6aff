#include "tabiya/app/cli/signals.h"
#include "tabiya/app/daemon/channel.h"
#include "tabiya/app/daemon/monitor.h"
#include "tabiya/app/training/run_command.h"

namespace tabiya::app {
namespace {

struct Daemon : RunCommand {
  Report run() override {
    if (json) throw UsageError("--json has no effect: the daemon's stdout is JSON lines already");
    return on_all_ranks({}, [this] { return lead(); });
  }
  Report lead();
  void serve(leela::RunOptions options, Monitor& monitor, Channel& channel);
};

Report Daemon::lead() {
  leela::RunOptions options = run_options();
  options.may_start = false;
  options.publishes = true;
  catch_stop_signals();
  never_wait_for_stderr();

  Monitor monitor;
  Channel channel([&] { return monitor.status(); }, /*has_config=*/config_flags.file.has_value());
  if (!config_flags.file) {
    const std::optional<std::string> path = channel.await_config();
    if (!path) return {};
    config_flags.file.take(*path);
  }
  try {
    serve(options, monitor, channel);
  } catch (const leela::Interrupted& stop) {
    log(stop.what());
  } catch (const std::exception& error) {
    monitor.failed(error.what());
    throw;
  }
  return {};
}

void Daemon::serve(leela::RunOptions options, Monitor& monitor, Channel& channel) {
  monitor.begin_setup();
  const leela::Config config = read_config();
  options.device = machine.devices.follow(config);
  leela::require_a_counter(config);
  if (!config.loader.stages.empty() && leela::provider_of(config.loader, "").selection) {
    warn(config.source +
         ": its games are chosen at the start, so no new ones are ever trained on\n"
         "  fix: use a textproto config whose file_path_provider has only a directory");
  }
  const auto data =
      open_data(config, options,
                {.wait_for_games = true, .sampled = std::bind_front(&Monitor::sampled, &monitor)});
  const leela::Batches& batches = data->batches();
  leela::Run run(config, options, data->source(), monitor);
  machine.devices.announce(config.model.compute_dtype);
  leela::warn_of_zero_rate(config, std::nullopt, run.step(), listener);

  channel.set_ready();
  leela::NewGames new_games(*batches.loader(), options.ranks);
  monitor.follow(config, run, *batches.loader(), new_games);
  leela::run_cycle(run, new_games, config, {stop_flag(), channel.force}, monitor);
  log("stopped at step " + std::to_string(run.step()));
}

}  // namespace

CommandInfo daemon_command() {
  return {"daemon", "Train whenever enough new games have arrived, and upload each net",
          "tabiya daemon --config run.textproto >status.jsonl", create<Daemon>};
}

}  // namespace tabiya::app
