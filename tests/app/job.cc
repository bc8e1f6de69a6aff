#include "tests/app/job.h"

#include <csignal>
#include <cstdlib>
#include <fstream>

#include "tests/support/shared_data.h"

namespace tabiya::app::testing {
namespace {

namespace fs = std::filesystem;

fs::path isolated() { return tabiya::testing::source_dir() / "tests/app/isolated.sh"; }

}  // namespace

void JobTest::SetUp() {
  std::string obstacle;
  if (!fs::exists(fs::path(TABIYA_PROGRAM).parent_path() / "../lib/libtabiya_mpi.so")) {
    obstacle = "this build has no MPI";
  } else if (const Outcome trial = run_isolated({"true"}); trial.status != 0) {
    obstacle = "no namespaces can be made: " + trial.err;
  }
  if (!obstacle.empty()) GTEST_SKIP() << obstacle;
}

Words JobTest::ranks(int count, const Words& words) {
  return Words{"mpirun", "--bind-to", "none", "-np", std::to_string(count), TABIYA_PROGRAM} + words;
}

Outcome JobTest::run_isolated(const Words& words) const {
  return Process(dir.path(), words, {}, isolated()).finish();
}

void JobTest::start(const Words& words, int input) {
  job.emplace(dir.path(), words, Process::Streams{.in = input}, isolated());
}

nlohmann::json JobTest::job_json(int count, const Words& words) const {
  const Outcome outcome = run_isolated(ranks(count, words + Words{"--json"}));
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, ::testing::Not(::testing::HasSubstr("drifted")));
  return nlohmann::json::parse(outcome.out);
}

std::optional<pid_t> JobTest::process_of(int rank) const {
  for (const fs::path& process : fs::directory_iterator("/proc")) {
    std::error_code gone;
    if (!fs::equivalent(process / "cwd", dir.path(), gone) ||
        !fs::equivalent(process / "exe", TABIYA_PROGRAM, gone))
      continue;
    std::ifstream environment(process / "environ");
    for (std::string entry; std::getline(environment, entry, '\0');) {
      if (entry == "OMPI_COMM_WORLD_RANK=" + std::to_string(rank))
        return std::stoi(process.filename());
    }
  }
  return std::nullopt;
}

void JobTest::signal_rank(int rank, int signal) const {
  const std::optional<pid_t> id = process_of(rank);
  if (!id) FAIL() << "there is no rank " << rank;
  kill(*id, signal);
}

}  // namespace tabiya::app::testing
