#include <fmt/core.h>

#include <csignal>
#include <random>
#include <thread>

#include "tabiya/leela/util/folders.h"
#include "tests/app/job.h"
#include "tests/app/selfplay_fixture.h"
#include "tests/support/shared_data.h"

namespace tabiya::app::testing {
namespace {

namespace fs = std::filesystem;
using leela::entry_names;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

class SelfPlay : public ProgramTest {
 protected:
  Words loop(const std::string& out, int rounds) const {
    return command + Words{"--threads", "1", "--out", out, "--rounds", std::to_string(rounds)};
  }

  const Words command = short_selfplay(dir.path());
  const Words play = {"selfplay", "--net", "net.pb.gz", "--nodes", "2", "--book", "book.epd"};
};

TEST_F(SelfPlay, WritesGamesThatPassTheChecksAndGoesOnInItsOwnFolderOnly) {
  const auto first = json_of(play + Words{"--games", "3", "--output", "a", "--threads", "1"});
  EXPECT_EQ(first["games"], 3);
  EXPECT_EQ(json_of({"data", "check", "a"})["positions"], first["positions"]);
  json_of({"data", "rescore", "a", "--output", "rescored"});

  fs::remove(dir / "a/game-000002.gz");
  json_of(play + Words{"--games", "5", "--output", "a"});
  json_of(play + Words{"--games", "5", "--output", "b", "--threads", "3"});
  EXPECT_TRUE(products_of(dir / "a") == products_of(dir / "b"));

  EXPECT_THAT(refusal(1, play + Words{"--games", "9", "--output", "a", "--seed", "1"}),
              HasSubstr("played with another seed"));
  EXPECT_THAT(refusal(1, play + Words{"--games", "9", "--output", "rescored"}),
              HasSubstr("holds games already"));
  EXPECT_EQ(products_of(dir / "a").size(), 5);
}

TEST_F(SelfPlay, TheNoteOfFormat1IsUnderstood) {
  fs::copy(tabiya::testing::fixture("selfplay-1/games"), dir / "old");
  write_file(dir / "old/game-000001.gz", "");
  EXPECT_THAT(refusal(1, {"selfplay", "--net", "net.pb.gz", "--games", "1", "--output", "old"}),
              HasSubstr("played with another net"));
}

TEST_F(SelfPlay, TheLoopReportsEloAndKeepsOnlyItsWindow) {
  const auto result = json_of(loop("run", 12));
  EXPECT_EQ(result["rounds"], 12);
  EXPECT_LT(result["elo_low"], result["elo"]);
  EXPECT_EQ(result["net"], (dir / "run/nets/selfplay-00000192.pb.gz").string());
  EXPECT_EQ(recorded_steps("run/metrics/selfplay").size(), 12);
  EXPECT_EQ(entry_names(dir / "run/metrics/weights").size(), 3);  // It has one file of events.
  EXPECT_FALSE(exists("run/games/round-000001"));
  EXPECT_FALSE(exists("run/nets/selfplay-00000048.pb.gz"));
  EXPECT_TRUE(exists("run/nets/selfplay-00000064.pb.gz"));
  EXPECT_THAT(bytes_of("run/report.html"), HasSubstr("--selfplay"));
  EXPECT_THAT(bytes_of("run/config.textproto"), HasSubstr("REVERSE_KL"));

  json_of(loop("all", 12) + Words{"--keep-games"});
  const auto checked = json_of({"data", "check", "all/games", "all/old-games"});
  EXPECT_EQ(checked["games"], result["games"]);
  EXPECT_GE(checked["positions"], 12 * 64);  // That is the cap on reuse.
  EXPECT_TRUE(bytes_of("all/nets/selfplay-00000192.pb.gz") ==
              bytes_of(result["net"].get<std::string>()));
}

TEST_F(SelfPlay, ALongCommandEndsWithAMatchWithASearch) {
  // Each game has one ply, so that a round has over 500.
  write_file(dir / "book.epd", "8/8/8/3k4/8/8/R7/R3K3 b - - 99 60\n");
  Words large = loop("run", 1) + Words{"--set", "training.schedule.max_uses_per_position=0.5"};
  *(std::ranges::find(large, "--nodes") + 1) = "32";
  const auto result = json_of(large);
  EXPECT_EQ(result["search"]["nodes"], 32);
  EXPECT_EQ(result["search"]["elo"], 0);
  EXPECT_FALSE(json_of(large).contains("search"));
}

TEST_F(SelfPlay, TheSearchChoosesTheLossesAndARunKeepsThem) {
  json_of(loop("run", 1) + Words{"--search", "gumbel"});
  EXPECT_THAT(bytes_of("run/config.textproto"), HasSubstr("CROSS_ENTROPY"));
  EXPECT_THAT(refusal(1, loop("run", 2) + Words{"--search", "review"}),
              HasSubstr("another --search"));
  EXPECT_THAT(refusal(1, {"train", "--preset", "tiny", "--selfplay", "--search", "review", "--out",
                          "zero"}),
              HasSubstr("needs a net that plays"));
  json_of(play + Words{"--games", "3", "--output", "a", "--search", "review"});
  EXPECT_EQ(json_of({"data", "check", "a"})["games"], 3);
  json_of({"data", "rescore", "a", "--output", "rescored"});
}

TEST_F(SelfPlay, FromZeroTheFirstNetHasNoOpinion) {
  json_of({"train", "--preset", "tiny", "--selfplay", "--book", "book.epd", "--nodes", "2",
           "--batch-size", "16", "--set", "training.schedule.steps_per_network=2", "--rounds", "1",
           "--out", "run"});
  const auto opinion = json_of({"position", "--net", "run/first.pb.gz"});
  EXPECT_NEAR(opinion["q"], 0, 0.02);
  EXPECT_NEAR(opinion["policy"][0]["p"], 0.05, 0.005);
  EXPECT_THAT(bytes_of("run/config.textproto"), HasSubstr("mirror_files: true"));
}

TEST_F(SelfPlay, ARunThatHasGoneBackPlaysItsRoundsAgain) {
  // With this search, the window still holds the first rounds' games.
  json_of(loop("run", 4) + Words{"--search", "gumbel"});
  const auto before = products_of(dir / "run");
  json_of({"train", "--config", "run/config.textproto", "--from-step", "32", "--until", "32"});
  EXPECT_THAT(run(loop("run", 4)).err, HasSubstr("the checkpoints end with round 2"));
  fs::remove_all(dir / "run/checkpoints/trash");
  EXPECT_TRUE(products_of(dir / "run") == before);
  EXPECT_THAT(recorded_steps("run/metrics/selfplay"), ElementsAre(16, 32, 48, 64));
}

TEST_F(SelfPlay, ALoopKeepsItsSettingsAndOtherRunsKeepOut) {
  json_of(loop("run", 1));
  json_of({"train", "--from", "run/first.pb.gz", "--selfplay", "--out", "run", "--rounds", "2"});
  EXPECT_THAT(bytes_of("run/selfplay.json"),
              AllOf(HasSubstr("book.epd"), HasSubstr("\"nodes\": 4")));
  EXPECT_THAT(refusal(1, {"train", "--preset", "tiny", "--selfplay", "--out", "run"}),
              HasSubstr("started from another net"));
  EXPECT_THAT(refusal(1, {"train", "--preset", "tiny", "--data", "run/games", "--out", "run"}),
              HasSubstr("holds a self-play run"));
  write_file(dir / "mine/games/round-000001/notes", "mine");
  EXPECT_THAT(refusal(1, loop("mine", 1)), HasSubstr("did not come from self-play"));
  EXPECT_THAT(
      refusal(1, {"train", "--preset", "tiny", "--selfplay", "--out", "new", "--book", "none"}),
      HasSubstr("none"));
  EXPECT_FALSE(exists("new/selfplay.json"));
  EXPECT_THAT(refusal(2, train + Words{"--nodes", "8"}), HasSubstr("--nodes needs --selfplay"));
}

TEST_F(SelfPlay, ATeacherPlaysTheGamesOrJudgesThoseGiven) {
  const Words student = {"train",   "--preset", "tiny",         "--teacher", "net.pb.gz",
                         "--steps", "2",        "--batch-size", "8"};
  const auto result = json_of(student + Words{"--out", "a", "--book", "book.epd"});
  EXPECT_GT(result["teacher"]["positions"], 0);
  EXPECT_EQ(result["teacher"]["games"], 20);
  EXPECT_THAT(bytes_of("a/config.textproto"),
              AllOf(HasSubstr("BEST"), Not(HasSubstr("teacher {"))));
  EXPECT_THAT(run(student + Words{"--out", "a"}).err, Not(HasSubstr("the teacher plays")));

  leela::save_net(dir / "other.pb.gz", tabiya::testing::fresh_net(2));
  const Words other = {"train",     "--from",      "other.pb.gz",
                       "--teacher", "other.pb.gz", "--steps",
                       "1",         "--set",       "export.allow_unplayable=true",
                       "--data",    "a/games",     "--out",
                       "b"};
  EXPECT_GT(json_of(other)["teacher"]["agreement"], 0.95);
  EXPECT_THAT(bytes_of("b/config.textproto"), HasSubstr("teacher {"));
  EXPECT_THAT(refusal(1, {"train", "--preset", "tiny", "--teacher", "other.pb.gz", "--out", "a"}),
              HasSubstr("does not learn from"));
}

using KillsOfSelfPlay = SelfPlay;

TEST_F(KillsOfSelfPlay, ThirtyAtRandomMomentsChangeNoByte) {
  std::mt19937 random(1);
  for (int kill = 0; kill < 30; ++kill) {
    Process process(dir.path(), loop("whole", 1000), {});
    if (kill % 3 == 1) process.await(" Elo ");
    if (kill % 3 == 2) process.await("computing in");
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 80'000));
    process.signal(kill % 5 == 4 ? SIGINT : SIGKILL);
    const Outcome outcome = process.finish();
    ASSERT_LE(outcome.status, 0) << outcome.err;
  }
  const auto state = nlohmann::json::parse(bytes_of("whole/selfplay.json"));
  const int rounds = static_cast<int>(state["rounds"].size()) + 2;
  const int64_t step = json_of(loop("whole", rounds))["step"];
  fs::rename(dir / "whole", dir / "killed");
  json_of(loop("whole", rounds));
  EXPECT_TRUE(products_of(dir / "killed") == products_of(dir / "whole"));
  for (const char* part : {"parameters.safetensors", "second_moment.safetensors", "games.bin"}) {
    const std::string file = fmt::format("checkpoints/{}/{}", step, part);
    EXPECT_TRUE(bytes_of("killed/" + file) == bytes_of("whole/" + file)) << part;
  }
  EXPECT_EQ(recorded_steps("killed/metrics/selfplay"), recorded_steps("whole/metrics/selfplay"));
}

using RanksOfSelfPlay = JobTest;

TEST_F(RanksOfSelfPlay, AllPlayAndAJobGoesOnToTheSameBytes) {
  const Words command = short_selfplay(dir.path()) + Words{"--threads", "1"};
  job_json(2, command + Words{"--out", "whole", "--rounds", "3"});
  job_json(2, command + Words{"--out", "parts", "--rounds", "1"});
  json_of(command + Words{"--out", "alone", "--rounds", "1"});
  const std::string others_game = "games/round-000001/game-000001-000002.gz";
  EXPECT_TRUE(bytes_of("parts/" + others_game) == bytes_of("alone/" + others_game));
  job_json(2, command + Words{"--out", "parts", "--rounds", "3"});
  EXPECT_TRUE(products_of(dir / "whole") == products_of(dir / "parts"));
}

}  // namespace
}  // namespace tabiya::app::testing
