#include "tabiya/app/training/run_flags.h"

#include <fmt/core.h>

#include <cstdlib>
#include <set>

#include "tabiya/app/cli/signals.h"
#include "tabiya/app/training/launcher.h"
#include "tabiya/engine/distributed/launcher.h"
#include "tabiya/leela/run/export.h"
#include "tabiya/leela/run/game_history.h"
#include "tabiya/leela/run/gate.h"
#include "tabiya/leela/run/ranks/follower.h"
#include "tabiya/leela/run/ranks/leader.h"

namespace tabiya::app {
namespace {

/// The other ranks cannot be told, and MPI cannot be shut down cleanly. The launcher ends them, or
/// their time-out does.
[[noreturn]] void give_up(const std::string& cause, bool prints_json) {
  const std::string message =
      cause + "\n  fix: start the job again, and it resumes from the last checkpoint";
  log_error(message);
  if (prints_json) print_result(json_line({{"error", message}}) + '\n');
  std::_Exit(1);
}

}  // namespace

/// Takes this rank's GPU, and notes what it must have in common with the other ranks.
void RunCommand::join(const std::vector<const Flag*>& shared) {
  const leela::DeviceChoice all = machine.devices.choice();
  if (all.gpus().size() > 1)
    machine.devices.device.emplace(all.for_rank(job.rank_on_host(), job.ranks_on_host()));
  for (const Flag* flag : shared)
    job.flags[flag->name] = flag->given.empty() ? "none" : flag->given.front();
  job.flags["the file of --batches"] = batch_file ? leela::checksum_of_file(*batch_file) : "none";
}

void RunCommand::follow(const std::vector<const Flag*>& shared) {
  mark_lines_as_from(job.group->name_of(job.group->rank()));
  std::optional<leela::Batches> batches;
  const auto describe = [&](const std::string& leaders_config) {
    join(shared);
    machine.apply();
    const leela::Config config =
        config_flags.file ? leela::load_config(*config_flags.file, config_flags.overrides())
                          : leela::parse_config(leaders_config, "rank 0's config");
    return leela::FollowerSetup::Description{config, job.fingerprint(config),
                                             machine.devices.follow(config)};
  };
  const auto open = [&](const leela::Config& config, const leela::LoaderOptions& options) {
    batches.emplace(batch_file, leela::loader_for_run(config.loader, options.ledger), options,
                    listener, job.share(config), job.group);
    leela::BatchSource& stream = batches->run_stream();
    leela::require_memory(config, machine.devices.open(), *batches, job,
                          leela::free_memory() / job.ranks_on_host());
    return leela::FollowerSetup::Data{&stream, batches->loader()};
  };
  leela::follow(*job.group, {describe, open});
}

Report RunCommand::on_all_ranks(std::vector<const Flag*> shared,
                                const std::function<Report()>& lead) {
  const double timeout = rank_timeout.value_or(60);
  if (timeout < 1) throw UsageError("--rank-timeout must be at least 1s");
  follow_all_gpus();
  const distributed::Launch launch = distributed::find_launch();
  if (launch.has_launcher()) catch_job_signals();
  const auto lead_alone = [&] {
    distributed::Group alone;
    if (launch.size == 1) leela::warn_if_pinned(alone, listener);
    if (rank_timeout) warn("--rank-timeout has no effect on a single process");
    return lead();
  };
  if (single_process) {
    if (machine.devices.choice().gpus().size() > 1)
      throw UsageError("--single-process can use only one GPU", "name one, as in --device cuda:0");
    return lead_alone();
  }
  if (!launch.may_have_other_ranks()) {
    // One task of Slurm's may have several GPUs, but mpirun cannot start itself.
    if (std::getenv("OMPI_COMM_WORLD_SIZE") == nullptr) launch_on_gpus(machine.devices.choice());
    return lead_alone();
  }

  bool prints_json = false;
  distributed::Group group(
      {.timeout = std::chrono::duration<double>(timeout),
       .stop = &catch_job_signals(),
       .lost = [&](const std::string& cause) { give_up(cause, prints_json); }});
  job.group = &group;
  shared.insert(shared.end(), {&machine.given_seed, &from_step, &machine.devices.strict_f32});
  prints_json = group.rank() == 0 && json;
  const auto name = [&](const std::exception& error) {
    return group.name_of(group.rank()) + ": " + error.what();
  };
  leela::warn_if_pinned(group, listener);
  const int threads = leela::fair_threads(group);
  if (!machine.threads) machine.threads.emplace(threads);
  if (group.rank() > 0) {
    try {
      follow(shared);
    } catch (const std::exception& error) {
      give_up(name(error), prints_json);
    }
    throw Exit{0};
  }

  leela::Leader leader(group);
  job.leader = &leader;
  group.excuse();  // It may convert games, or wait for a config.
  const size_t hosts = std::set(group.hosts().begin(), group.hosts().end()).size();
  log(fmt::format("this job has {} ranks on {} host{}", group.size(), hosts,
                  hosts == 1 ? "" : "s"));
  try {
    join(shared);
    return lead();
  } catch (const std::exception& error) {
    if (leader.is_in_step()) give_up(name(error), prints_json);
    throw;
  }
}

void RunCommand::follow_all_gpus() {
  std::error_code ignored;
  const Text& file = config_flags.file;
  if (machine.devices.device || !file || !has_nvidia_gpu() ||
      !std::filesystem::is_regular_file(*file, ignored))
    return;
  try {
    if (leela::load_config(*file, config_flags.overrides()).gpu == "all" && find_gpus().count > 0)
      machine.devices.device.take("cuda");
  } catch (const Error&) {
    return;  // The command reads it again, and says what is wrong.
  }
}

leela::Config RunCommand::read_config() const {
  leela::Config config = config_flags.read();
  if (no_upload) config.exports.upload.reset();
  return config;
}

leela::RunOptions RunCommand::run_options() const {
  leela::RunOptions options = {.seed = machine.seed(),
                               .device = machine.apply(),
                               .from_step = from_step,
                               .checkpoint_steps = save_every_steps,
                               .config_flags = config_flags.shell_text()};
  if (save_every) options.checkpoint_interval = std::chrono::duration<double>(*save_every);
  return options;
}

std::unique_ptr<leela::RunData> RunCommand::open_data(const leela::Config& config,
                                                      leela::RunOptions& options,
                                                      leela::LoaderOptions loading) {
  if (!options.may_start || config.exports.upload) leela::require_checkpoint(config);
  leela::check_before_run(config, listener);
  if (!config.log_file.empty()) outputs().claim_for_update(config.log_file);
  log_also_to(config.log_file);
  if (leela::writes_nets(config)) {
    log(fmt::format("the run's nets need lc0 {} or later",
                    leela::version_text(leela::min_lc0_version(config.model))));
  }
  loading.stop = &stop_flag();
  auto data = std::make_unique<leela::RunData>(config, options, batch_file, loading, job, listener);
  options.stop = &catch_stop_signals();
  announce_stops();
  return data;
}

}  // namespace tabiya::app
