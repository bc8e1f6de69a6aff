#include "tabiya/app/training/launcher.h"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>
#include <utility>

#include "tabiya/app/cli/clock.h"
#include "tabiya/app/cli/command.h"
#include "tabiya/app/cli/signals.h"
#include "tabiya/engine/distributed/group.h"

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

}  // namespace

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

}  // namespace tabiya::app
