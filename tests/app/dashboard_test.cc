#include <gmock/gmock.h>

#include <csignal>
#include <fstream>
#include <regex>

#include "tests/app/selfplay_fixture.h"

namespace tabiya::app::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

/// In a tmux server of its own.
class Dashboard : public ProgramTest {
 protected:
  void SetUp() override {
    if (tmux({"-V"}).status != 0) GTEST_SKIP() << "tmux is not installed";
    add_games(0, 4);
    extend_config(
        "metrics { tensorboard_path: 'tb' metric { name: 'valid' npz_filename: "
        "'batches.safetensors' } }");
    json_of(Words{"init"} + config);
    tmux({"new-session", "-d", "-x", "80", "-y", "24", "sh", "-c",
          R"("$0" "$@"; echo "exit $?"; sleep 60)", TABIYA_PROGRAM, "tui", "--config",
          "run.textproto", "--logfile", "log", "--io-dump", "io", "--set",
          "training.schedule.chunks_per_network=3"});
    await("Completed epochs: 1");
  }
  void TearDown() override { tmux({"kill-server"}); }

  Outcome tmux(const Words& words) const {
    return Process(dir.path(), Words{"tmux", "-u", "-f", "/dev/null", "-S", dir / "socket"} + words,
                   {}, "/usr/bin/env")
        .finish();
  }
  std::string await(const std::string& text) const {
    std::string screen;
    EXPECT_NO_THROW(eventually([&] {
      return (screen = tmux({"capture-pane", "-p"}).out).find(text) != std::string::npos;
    })) << text
        << " is not in\n"
        << screen;
    return screen;
  }
  static pid_t child_of(pid_t parent) {
    pid_t child = 0;
    std::ifstream("/proc/" + std::to_string(parent) + "/task/" + std::to_string(parent) +
                  "/children") >>
        child;
    return child;
  }
};

TEST_F(Dashboard, ShowsEveryPaneFollowsAResizeAndSavesAtQ) {
  EXPECT_THAT(await("exported step 8"),
              AllOf(HasSubstr("step 8  "), HasSubstr("positions/s"), HasSubstr("Data pipeline"),
                    HasSubstr("0/2"), HasSubstr("Limited by: new games"), HasSubstr("training "),
                    HasSubstr("valid ")));
  tmux({"send-keys", "C-p"});
  await("Start training immediately");
  tmux({"send-keys", "Enter"});
  await("Completed epochs: 2");
  tmux({"resize-window", "-x", "9", "-y", "3"});
  tmux({"resize-window", "-x", "140", "-y", "50"});
  await("anchor training.3.gz");
  await("batches  → output");
  tmux({"send-keys", "q"});
  await("exit 0");
  EXPECT_THAT(bytes_of("log"),
              AllOf(HasSubstr("stopped at step 16"), HasSubstr("ended with status 0")));
  EXPECT_THAT(bytes_of("io"), AllOf(HasSubstr("\n> {\"type\":\"start_training\","),
                                    HasSubstr("\n< {\"type\":\"training_status\",")));
}

TEST_F(Dashboard, OutlivesItsDaemon) {
  const pid_t shell = std::stoi(tmux({"display-message", "-p", "#{pane_pid}"}).out);
  const pid_t daemon = child_of(child_of(shell));
  if (daemon <= 0) GTEST_SKIP() << "the kernel does not list a process's children";
  kill(daemon, SIGKILL);
  EXPECT_THAT(await("killed by signal 9"), HasSubstr("Training schedule"));
  tmux({"send-keys", "s", "C-c"});
  await("exit 1");
}

TEST_F(Dashboard, ShowsTheEloOfSelfPlayAndPrintsItsResult) {
  tmux(Words{"new-window", "sh", "-c", R"("$0" "$@"; echo "exit $?"; sleep 60)", TABIYA_PROGRAM} +
       short_selfplay(dir.path()) + Words{"--out", "run", "--threads", "1", "--dashboard"});
  EXPECT_THAT(await("Elo against the first net"), AllOf(HasSubstr("95%: "), HasSubstr("% drawn")));
  tmux({"send-keys", "q"});
  EXPECT_THAT(await("exit 0"), HasSubstr("Stopped after round"));
}

}  // namespace
}  // namespace tabiya::app::testing
