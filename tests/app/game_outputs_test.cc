// Commands that write games, among other commands and the user's own files.

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <thread>

#include "tabiya/engine/io/file.h"
#include "tabiya/leela/util/folders.h"
#include "tabiya/leela/util/gzip.h"
#include "tests/app/run_outputs_fixture.h"

namespace tabiya::app::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

/// The games differ, and all have one length in bytes.
std::string games_text(int count, const std::string& result = "1-0") {
  std::string text;
  for (int i = 0; i < count; ++i) {
    const char white = static_cast<char>('a' + i % 8);
    const char black = static_cast<char>('a' + i / 8 % 8);
    text += "[Round \"" + std::to_string(i) + "\"]\n[Result \"" + result + "\"]\n\n1. " + white +
            "3 " + black + "6 2. " + white + "4 " + black + "5 " + result + "\n\n";
  }
  return text;
}

class FineTuningOutputs : public RunOutputsTest {
 protected:
  FineTuningOutputs() {
    json_of(train);
    fs::copy(dir / "nets/8.pb.gz", dir / "net.pb.gz");
    write_file(dir / "a.pgn", games_text(30));
    write_file(dir / "b.pgn", games_text(30, "0-1"));
  }

  static Words tune(const std::string& pgn, const std::string& out = "mine") {
    return {"train", "--from",  "net.pb.gz", "--pgn",     pgn, "--out",
            out,     "--steps", "2",         "--threads", "1"};
  }

  /// Leaves what a command leaves that is killed after its conversion.
  void convert_only(const std::string& pgn) const {
    json_of(tune(pgn, "whole"));
    fs::create_directory(dir / "mine");
    fs::rename(dir / "whole/games", dir / "mine/games");
  }
};

TEST_F(FineTuningOutputs, ARefusedCommandLeavesNoGames) {
  EXPECT_THAT(harmless_refusal(tune("a.pgn") + Words{"--set", "typo=1"}), HasSubstr("typo"));
  EXPECT_THAT(harmless_refusal(tune("a.pgn") + Words{"--set", "training.teacher.net=none.pb.gz"}),
              HasSubstr("none.pb.gz"));
}

TEST_F(FineTuningOutputs, TheUsersFilesAmongTheGamesStay) {
  convert_only("a.pgn");
  fs::copy(dir / "b.pgn", dir / "mine/games/my.pgn");
  EXPECT_THAT(harmless_refusal(tune("mine/games/my.pgn")), HasSubstr("mine/games/my.pgn"));
  fs::rename(dir / "mine/games/my.pgn", dir / "mine/games/games-000002.tar");
  EXPECT_THAT(harmless_refusal(tune("b.pgn")), HasSubstr("games-000002.tar"));
}

TEST_F(FineTuningOutputs, GamesOfNoRunAreReplacedOnceTheNewOnesAreWhole) {
  convert_only("a.pgn");
  write_file(dir / "empty.pgn", "");
  harmless_refusal(tune("empty.pgn"));
  write_file(dir / "c.pgn", games_text(20));
  EXPECT_EQ(json_of(tune("c.pgn"))["pgn"]["games_written"], 20);
  EXPECT_EQ(json_of({"data", "check", "mine/games"})["games"], 20);
}

TEST_F(FineTuningOutputs, GamesAreKnownByTheirChecksumWhileCheckpointsExist) {
  json_of(tune("a.pgn", "my $(x)"));
  fs::copy(dir / "a.pgn", dir / "copy.pgn");
  EXPECT_THAT(run(tune("copy.pgn", "my $(x)")).err, HasSubstr("using the games"));
  EXPECT_THAT(harmless_refusal(tune("b.pgn", "my $(x)")), HasSubstr("--data 'my $(x)/games'"));
  fs::remove(dir / "my $(x)/config.textproto");
  EXPECT_THAT(harmless_refusal(tune("b.pgn", "my $(x)")), HasSubstr("cannot extend"));
}

TEST_F(FineTuningOutputs, AnOriginOfFormat1IsCheckedByItsGames) {
  // Such a run has its games in the files' order, as a preset's run still does.
  json_of({"train", "--preset", "tiny", "--pgn", "a.pgn", "--out", "old", "--steps", "1",
           "--batch-size", "2"});
  fs::create_directory(dir / "mine");
  fs::rename(dir / "old/games", dir / "mine/games");
  json_of(
      {"train", "--from", "net.pb.gz", "--data", "mine/games", "--out", "mine", "--steps", "2"});
  const std::string current = bytes_of("mine/games/.origin");
  write_file(dir / "mine/games/.origin",
             "tabiya pgn origin 1\n" + std::to_string(bytes_of("a.pgn").size()) + " bytes\n");
  fs::remove(dir / "mine/checkpoints/.tabiya-outputs");
  for (const auto& metric : fs::directory_iterator(dir / "mine/metrics"))
    fs::remove(metric.path() / ".tabiya-run");
  EXPECT_THAT(harmless_refusal(tune("b.pgn")), HasSubstr("other files"));
  EXPECT_EQ(json_of(tune("a.pgn"))["resumed"], true);
  EXPECT_EQ(bytes_of("mine/games/.origin"), current);
}

TEST_F(FineTuningOutputs, AFolderOfPgnIsNotOfferedAsData) {
  write_file(dir / "games/a.pgn", games_text(30));
  EXPECT_THAT(harmless_refusal(tune("games", ".")),
              AllOf(HasSubstr("games/a.pgn"), Not(HasSubstr("--data"))));
}

TEST_F(FineTuningOutputs, TheFirstNetIsNeverTheBestNetsFile) {
  json_of(tune("a.pgn"));
  fs::remove(dir / "mine/config.textproto");
  fs::remove_all(dir / "mine/checkpoints");
  fs::copy(dir / "net.pb.gz", dir / "mine/best.pb.gz", fs::copy_options::skip_existing);
  EXPECT_THAT(
      harmless_refusal({"train", "--from", "mine/best.pb.gz", "--pgn", "b.pgn", "--out", "mine"}),
      HasSubstr("is an input"));
}

TEST_F(FineTuningOutputs, StartingOverMovesTheBestNetToo) {
  json_of(tune("a.pgn"));
  const std::string best = bytes_of("mine/best.pb.gz");
  json_of({"init", "--config", "mine/config.textproto", "--overwrite"});
  EXPECT_EQ(bytes_of("mine/checkpoints/trash/1/nets/best.pb.gz"), best);
  EXPECT_EQ(json_of(tune("a.pgn"))["steps"], 2);
}

TEST_F(FineTuningOutputs, DemoLeavesAnotherRunsFolderAlone) {
  json_of(tune("a.pgn"));
  harmless_refusal({"demo", "--out", "mine"});
  add_games(0, 4);
  json_of({"train", "--preset", "tiny", "--data", "data", "--out", "tiny", "--steps", "1",
           "--batch-size", "2"});
  EXPECT_THAT(harmless_refusal({"demo", "--out", "tiny"}), HasSubstr("holds a run on the games"));
}

TEST_F(FineTuningOutputs, ThePresetStoresAbsolutePaths) {
  json_of(tune("a.pgn") + Words{"--set", "training.teacher.net=net.pb.gz"});
  const Outcome elsewhere =
      Process(dir / "nets", {"train", "--config", "../mine/config.textproto", "--steps", "1"}, {})
          .finish();
  EXPECT_EQ(elsewhere.status, 0) << elsewhere.err;
}

TEST_F(FineTuningOutputs, APauseDoesNotShortenThePlan) {
  using namespace std::chrono_literals;
  Process tuning(dir.path(),
                 {"train", "--from", "net.pb.gz", "--pgn", "a.pgn", "--out", "mine", "--time", "2s",
                  "--threads", "1"},
                 {});
  tuning.await("wrote      mine/games");
  tuning.signal(SIGSTOP);
  std::this_thread::sleep_for(2s);
  tuning.signal(SIGCONT);
  tuning.await("planned ");
  EXPECT_THAT(tuning.err(), Not(HasSubstr("planned 1 step ")));
}

/// A command that reads its games from a pipe, and so waits with its output locked.
class WaitingCommand {
 public:
  WaitingCommand(const fs::path& folder, const Words& words, const fs::path& output) {
    if (::pipe2(ends_.data(), O_CLOEXEC) != 0) throw std::runtime_error("no pipe");
    process_.emplace(folder, words, Process::Streams{.in = ends_[0]});
    ::close(ends_[0]);
    // Only the conversion reads, so that has begun once more than a pipe's worth is taken.
    send(games_text(3) + std::string(1 << 17, '\n'));
    EXPECT_TRUE(fs::exists(folder / output / ".tabiya-lock"));
  }

  void send(const std::string& text) const {
    ASSERT_EQ(::write(ends_[1], text.data(), text.size()), std::ssize(text));
  }
  void signal(int number) const { process_->signal(number); }
  Outcome finish() {
    ::close(ends_[1]);
    return process_->finish();
  }

 private:
  std::array<int, 2> ends_{};
  std::optional<Process> process_;
};

TEST_F(FineTuningOutputs, ASecondCommandOnOneFolderIsRefused) {
  WaitingCommand first(dir.path(), tune("-"), "mine");
  EXPECT_THAT(refusal(1, tune("b.pgn")), HasSubstr("another command"));
  EXPECT_EQ(first.finish().status, 0);
  EXPECT_EQ(json_of({"data", "check", "mine/games"})["games"], 3);
}

using PackOutputs = RunOutputsTest;
const Words kFromStdin = {"data", "from-pgn", "-", "--output", "o", "--games-per-pack", "1"};

TEST_F(PackOutputs, ASecondCommandOnOneFolderIsRefused) {
  write_file(dir / "b.pgn", games_text(5));
  WaitingCommand first(dir.path(), kFromStdin, "o");
  EXPECT_THAT(refusal(1, {"data", "from-pgn", "b.pgn", "--output", "o"}),
              HasSubstr("another command"));
  EXPECT_EQ(first.finish().status, 0);
  EXPECT_THAT(leela::entry_names(dir / "o"),
              ElementsAre("games-000001.tar", "games-000002.tar", "games-000003.tar"));
}

TEST_F(PackOutputs, AFileThatAppearsMeanwhileStays) {
  WaitingCommand command(dir.path(), kFromStdin, "o");
  write_file(dir / "o/games-000002.tar", "mine");
  EXPECT_EQ(command.finish().status, 1);
  EXPECT_THAT(leela::entry_names(dir / "o"), ElementsAre("games-000002.tar"));
  EXPECT_EQ(bytes_of("o/games-000002.tar"), "mine");
}

TEST_F(PackOutputs, CtrlCLeavesNothingAndSaysSo) {
  WaitingCommand command(dir.path(), kFromStdin, "o");
  command.signal(SIGINT);
  const Outcome outcome = command.finish();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("stopped"));
  EXPECT_THAT(leela::entry_names(dir / "o"), IsEmpty());
}

TEST_F(PackOutputs, ACutFileDoesNotReplaceAWholeResult) {
  const std::string packed = leela::gzip(games_text(20'000));
  write_file(dir / "whole.pgn", games_text(5));
  write_file(dir / "cut.pgn.gz", packed.substr(0, packed.size() / 2));
  json_of({"data", "from-pgn", "whole.pgn", "--output", "o"});
  EXPECT_THAT(harmless_refusal({"data", "from-pgn", "cut.pgn.gz", "--output", "o", "--overwrite"}),
              HasSubstr("stay as they are"));
}

TEST_F(PackOutputs, ASplitThatContradictsAnEarlierOneAddsNothing) {
  add_games(50, 51);
  const Words split = {"data", "split", "data", "--by-id", "--output", "o", "--threads", "1"};
  json_of(split);
  add_games(0, 4);
  EXPECT_THAT(harmless_refusal(split + Words{"--train-percent", "10"}), HasSubstr("other share"));
}

TEST_F(PackOutputs, OnlyTheFirstBadGamesAreNamed) {
  std::string text = games_text(1);
  for (int i = 0; i < 300; ++i) text += "[Result \"1-0\"]\n\n1. e5 1-0\n\n";
  write_file(dir / "bad.pgn", text);
  const Outcome outcome = run({"data", "from-pgn", "bad.pgn", "--output", "o"});
  EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 11) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("290 more"));
}

TEST_F(PackOutputs, PruneDeletesOnlyWhatIsOlderByEverySign) {
  using namespace std::chrono_literals;
  struct Pair {
    const char* first;  ///< By name, this one is the older.
    const char* second;
    std::chrono::hours later_by;  ///< How much later the first was written.
    bool is_deleted;
  };
  add_games(0, 2);
  json_of({"data", "pack", "data", "--output", "tars", "--games-per-pack", "1"});
  for (const Pair& pair :
       {Pair{"training-run1-test80-20240401-0017.tar", "training-run2-test79-20220401-0017.tar",
             -1h, false},
        Pair{"2026/games-000001.tar", "2019/games-000004.tar", -1h, false},
        Pair{"a/games-000001.tar", "b/games-000004.tar", 1h, false},
        Pair{"games-000001.tar", "games-000004.tar", 1h, false},
        Pair{"games-000001.tar", "games-000004.tar", 0h, true},
        Pair{"2019/games-000001.tar", "2026/games-000004.tar", -1h, true},
        Pair{"training-run1-20220401-0017.tar", "training-run2-20240401-0017.tar", -1h, true}}) {
    SCOPED_TRACE(pair.first);
    const fs::path folder = dir / "old";
    fs::remove_all(folder);
    write_file(folder / pair.first, bytes_of("tars/games-000001.tar"));
    write_file(folder / pair.second, bytes_of("tars/games-000002.tar"));
    fs::last_write_time(folder / pair.first,
                        fs::last_write_time(folder / pair.second) + pair.later_by);
    json_of({"data", "prune", "old", "--keep", "1", "--delete"});
    EXPECT_NE(fs::exists(folder / pair.first), pair.is_deleted);
    EXPECT_TRUE(fs::exists(folder / pair.second));
  }
}

}  // namespace
}  // namespace tabiya::app::testing
