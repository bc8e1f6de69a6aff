#include "tabiya/engine/distributed/launcher.h"

#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>

namespace tabiya::distributed {
namespace {

struct Variables {
  const char* rank;
  const char* size;
};

std::optional<int> number_in(const char* variable) {
  const char* text = variable == nullptr ? nullptr : std::getenv(variable);
  if (text == nullptr || *text == '\0') return std::nullopt;
  return static_cast<int>(std::strtol(text, nullptr, 10));
}

/// Whether a process has a controlling terminal.
bool has_terminal(int process) {
  std::string line;
  std::getline(std::ifstream("/proc/" + std::to_string(process) + "/stat"), line);
  // The name ends with the last parenthesis. Then come the state, the parent, the group, the
  // session and the terminal.
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  std::string skipped;
  int terminal = 0;
  fields >> skipped >> skipped >> skipped >> skipped >> terminal;
  return terminal != 0;
}

/// A shell that `srun --pty` has opened is task 0 of a step, and its commands inherit that step's
/// variables without being tasks. SLURM_PTY_PORT does not tell them apart, since an srun from that
/// shell passes it on to real tasks. But those have no terminal. A command may have left the
/// shell's terminal, as the dashboard's daemon does, so the task's own process is asked too.
bool is_command_of_slurm_shell() {
  const int task = number_in("SLURM_TASK_PID").value_or(0);
  return std::getenv("SLURM_PTY_PORT") != nullptr && number_in("SLURM_PROCID").value_or(0) == 0 &&
         task != getpid() && (has_terminal(getpid()) || has_terminal(task));
}

}  // namespace

Launch find_launch() {
  const auto read = [](Variables names) {
    return Launch{number_in(names.rank), number_in(names.size)};
  };
  // The innermost launcher comes first: mpirun within a Slurm job overrules Slurm.
  for (const Variables names : {Variables{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"}}) {
    if (const Launch launch = read(names); launch.has_launcher()) return launch;
  }
  // These names are so common that they count only together.
  const Launch torch = read({"RANK", "WORLD_SIZE"});
  if (torch.rank && torch.may_have_other_ranks() && torch.size) return torch;
  // Hydra's mpiexec sets MPI_LOCALNRANKS. Otherwise PMI's variables may be the shell's own.
  if (is_command_of_slurm_shell() && !number_in("MPI_LOCALNRANKS")) return {};
  if (const Launch pmi = read({"PMI_RANK", "PMI_SIZE"}); pmi.size) return pmi;
  // A batch script has a rank too, but no step.
  if (const Launch slurm = read({"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}); slurm.size) return slurm;
  for (const Variables names : {Variables{"FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
                                {"JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"},
                                {"PMIX_RANK", nullptr},
                                {"PMI_RANK", nullptr},
                                {"PMI_ID", nullptr},
                                {"PALS_RANKID", nullptr},
                                {"ALPS_APP_PE", nullptr}}) {
    if (const Launch launch = read(names); launch.rank) return launch;
  }
  return {};
}

}  // namespace tabiya::distributed
