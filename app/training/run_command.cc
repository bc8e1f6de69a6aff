#include "tabiya/app/training/run_command.h"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>
#include <thread>
#include <utility>

#include "tabiya/app/cli/command.h"
#include "tabiya/app/cli/signals.h"
#include "tabiya/engine/distributed/group.h"
#include "tabiya/engine/distributed/launcher.h"
#include "tabiya/leela/run/export.h"
#include "tabiya/leela/run/game_history.h"
#include "tabiya/leela/run/gate.h"
#include "tabiya/leela/run/ranks/follower.h"
#include "tabiya/leela/run/ranks/leader.h"
#include "tabiya/leela/tools/played_games.h"
#include "tabiya/leela/util/plural.h"

namespace tabiya::app {
namespace {

namespace fs = std::filesystem;

/// Returns an empty string if PATH has none.
std::string find_mpirun() {
  const char* path = std::getenv("PATH");
  std::istringstream folders(path == nullptr ? "" : path);
  for (std::string folder; std::getline(folders, folder, ':');) {
    const fs::path program = fs::path(folder) / "mpirun";
    if (access(program.c_str(), X_OK) == 0) return program;
  }
  return "";
}

std::vector<std::string> own_command() {
  std::vector<std::string> words = {fs::read_symlink("/proc/self/exe")};
  std::ifstream line("/proc/self/cmdline");
  std::string word;
  std::getline(line, word, '\0');
  // A link of such a name stands for a command.
  if (const std::string name = fs::path(word).filename(); name.starts_with("lc0-"))
    words.push_back(name);
  while (std::getline(line, word, '\0')) words.push_back(word);
  return words;
}

/// mpirun answers the usual signals by killing its ranks within seconds, but hands SIGUSR1 on. So
/// it is shielded from the terminal's signals, and is sent SIGUSR1 instead, even if this process is
/// killed.
int supervise(std::vector<std::string> words) {
  const std::atomic<bool>& stop = catch_job_signals();
  std::vector<char*> argv(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
  const pid_t child = fork();
  if (child == 0) {
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGUSR1);
    execv(argv[0], argv.data());
    _exit(1);
  }
  if (child < 0) throw Error("cannot start mpirun", "end some processes, or use --device cuda:0");
  int status = 0;
  // A signal that comes while the ranks are starting may be lost, so it is repeated.
  for (double tell_at = 0, pause = 1; waitpid(child, &status, WNOHANG) == 0;) {
    if (output_closed()) request_stop();
    if (stop && seconds_since_start() >= tell_at) {
      kill(child, SIGUSR1);
      tell_at = seconds_since_start() + std::exchange(pause, std::min(2 * pause, 10.0));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  constexpr int kKilled = 128;
  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - kKilled;
  if (signal <= 0) return WEXITSTATUS(status);
  if (signal == SIGUSR1) throw Error("stopped before the ranks had started");
  throw Error(fmt::format("the job has ended, since a process was killed by signal {}", signal),
              "start it again, and it resumes from the last checkpoint");
}

/// If several GPUs are chosen, runs this program's own command under mpirun with one rank for each,
/// passes the stop signals on, and throws Exit with its status.
void launch_on_gpus(const leela::DeviceChoice& choice) {
  const std::vector<int> gpus = choice.gpus();
  if (gpus.size() <= 1) return;
  const std::string mpirun = find_mpirun();
  if (mpirun.empty() || !distributed::has_mpi()) {
    const std::string cause = "several GPUs need Open MPI's mpirun, and a build with MPI";
    if (!choice.indices.empty()) throw Error(cause, "run make build MPI=ON");
    return warn(cause + ", so only the first is used\n  fix: run make build MPI=ON");
  }
  std::vector<std::string> words = {mpirun, "--allow-run-as-root", "--oversubscribe", "--bind-to",
                                    "none"};
  // The ranks stay on this host, so they need neither Slurm, ssh nor the network. Open MPI 4 and 5
  // both have these parameters.
  for (const auto& [name, value] : {std::pair("ras", "^slurm"),
                                    {"plm", "^slurm"},
                                    {"plm_rsh_agent", "false"},
                                    {"btl", "self,vader"},
                                    {"oob_tcp_if_include", "lo"}}) {
    words.insert(words.end(), {"--mca", name, value});
  }
  words.insert(words.end(), {"--host", "localhost", "-np", std::to_string(gpus.size())});
  std::ranges::copy(own_command(), std::back_inserter(words));
  throw Exit{supervise(words)};
}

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
  std::optional<leela::GameMaker> maker;
  const auto play = [&](const std::string& games) {
    batches.reset();
    join(shared);
    if (!maker)
      maker.emplace(leela::GameMaker::Options{machine.apply(), job, &stop_flag()}, listener);
    maker->obey(games);
  };
  leela::follow(*job.group, {describe, open, play});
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
  log(fmt::format("this job has {} ranks on {}", group.size(), leela::count_of(hosts, "host")));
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

void RunCommand::open_log(const leela::Config& config) {
  if (!config.log_file.empty()) outputs().claim_for_update(config.log_file);
  log_also_to(config.log_file);
  if (!leela::writes_nets(config)) return;
  log(fmt::format("the run's nets need lc0 {} or later",
                  leela::version_text(leela::min_lc0_version(config.model))));
}

std::unique_ptr<leela::RunData> RunCommand::open_data(const leela::Config& config,
                                                      leela::RunOptions& options,
                                                      leela::LoaderOptions loading) {
  if (!options.may_start || config.exports.upload) leela::require_checkpoint(config);
  leela::check_before_run(config, listener);
  open_log(config);
  loading.stop = &stop_flag();
  auto data = std::make_unique<leela::RunData>(config, options, batch_file, loading, job, listener);
  options.stop = &catch_stop_signals();
  announce_stops();
  return data;
}

}  // namespace tabiya::app
