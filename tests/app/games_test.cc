// The commands that read games: train with a config or a preset, demo, and eval.

#include <csignal>
#include <filesystem>

#include "tabiya/engine/io/file.h"
#include "tests/app/program.h"
#include "tests/leela/records/sample_games.h"

namespace tabiya::app::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ContainsRegex;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

/// data/ holds the demo's first games, as loose files.
class Games : public ProgramTest {
 protected:
  Games() { unpack("data", 12); }

  void unpack(const std::string& folder, int count) const {
    constexpr size_t kBlock = 512;
    const std::string tar = read_file(TABIYA_DEMO_GAMES, 1 << 26);
    for (size_t at = 0; count > 0; --count) {
      const size_t size = std::stoul(tar.substr(at + 124, 12), nullptr, 8);
      write_file(dir / folder / fs::path(tar.c_str() + at).filename(),
                 tar.substr(at + kBlock, size));
      at += kBlock + (size + kBlock - 1) / kBlock * kBlock;
    }
  }

  static Words preset(const std::string& out, const std::string& data = "data") {
    return {"train", "--preset", "tiny", "--data", data, "--out", out, "--batch-size", "4"};
  }
};

TEST_F(Games, AResumedRunKeepsTheOrderOfItsSeed) {
  const Words from_games = Words{"train"} + config;
  json_of(from_games + Words{"--steps", "12", "--seed", "7"});
  const std::string net = bytes_of("nets/12.pb.gz");
  for (const char* folder : {"checkpoints", "nets"}) fs::remove_all(dir / folder);
  json_of(from_games + Words{"--steps", "5", "--seed", "7"});
  json_of(from_games + Words{"--steps", "7"});
  EXPECT_TRUE(bytes_of("nets/12.pb.gz") == net);
}

TEST_F(Games, EvalTakesEachPositionOnceAndLabelsTrainingData) {
  unpack("one", 1);
  unpack("two/a", 1);
  unpack("two/b", 1);
  json_of(Words{"train", "--steps", "1", "--data", "one"} + config);
  const Words eval = Words{"eval"} + config;
  const auto one = json_of(eval + Words{"--data", "./one/"});
  const auto two = json_of(eval + Words{"--data", "two", "--batch-size", "50"});
  EXPECT_EQ(two["positions"], 2 * one["positions"].get<int>());
  EXPECT_NEAR(two["loss"].get<double>(), one["loss"].get<double>(), 1e-4);
  EXPECT_EQ(one["training_data"], true);
  EXPECT_EQ(two["training_data"], true);  // It holds copies of that game.
  unpack("others", 2);
  fs::remove(dir / "others" / fs::directory_iterator(dir / "one")->path().filename());
  EXPECT_EQ(json_of(eval + Words{"--data", "others"})["training_data"], false);
  json_of(Words{"train", "--steps", "1"} + config);
  EXPECT_THAT(run(eval + Words{"--max-positions", "7"}).out,
              HasSubstr("7 positions of training data"));

  const Words net = {"eval", "--net", "nets/1.pb.gz"};
  const auto of_net = json_of(net + Words{"--data", "one"});
  EXPECT_EQ(of_net["positions"], one["positions"]);
  EXPECT_TRUE(of_net["accuracies"].contains("policy/vanilla"));
  EXPECT_THAT(refusal(2, net), HasSubstr("--data, --pgn or --batches is required"));
}

TEST_F(Games, APresetHoldsOutGamesAndEndsWithTheCommandsThatPlay) {
  const Outcome outcome = run(preset("it's {a} \"run\"") + Words{"--steps", "3"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, Not(HasSubstr("warning")));
  EXPECT_THAT(outcome.out,
              ContainsRegex("Step 0  held-out loss .*policy/.*% right.*value/.*\nStep 3"));
  EXPECT_THAT(outcome.out, HasSubstr("/it'\\''s {a} \"run\"/nets/tiny-00000003.pb.gz'\n"));
  EXPECT_THAT(outcome.out, HasSubstr("\nNet: it's {a} \"run\"/nets/tiny-00000003.pb.gz\n"));
  EXPECT_THAT(outcome.out, Not(HasSubstr("checkpoints")));
  EXPECT_THAT(outcome.out, EndsWith("tabiya play 'it'\\''s {a} \"run\"'\n"));
  EXPECT_THAT(run({"eval", "--config", "it's {a} \"run\"/config.textproto"}).out,
              HasSubstr("positions of held-out games"));
}

TEST_F(Games, SuggestedCommandsNameTheProgramAsItWasStarted) {
  const Outcome outcome = run(preset("run") + Words{"--steps", "1"});
  const std::string program = TABIYA_PROGRAM;
  EXPECT_THAT(outcome.out, HasSubstr("  " + program + " uci --net "));
  EXPECT_THAT(bytes_of("run/report.html"), HasSubstr(program + " play "));
}

TEST_F(Games, AFinishedPresetTrainsOnOnlyWithANewDecayAndKeepsEdits) {
  const auto first = json_of(preset("run") + Words{"--steps", "2"});
  write_file(dir / "run/config.textproto", bytes_of("run/config.textproto") + "# Mine.\n");
  const auto again = json_of(preset("run") + Words{"--steps", "2"});
  EXPECT_EQ(again["steps"], 0);
  EXPECT_EQ(again["net"], first["net"]);

  const auto longer = json_of(preset("run") + Words{"--steps", "4"});
  EXPECT_EQ(longer["steps"], 2);
  const auto& figures = longer["measured"]["held_out"];
  EXPECT_NE(figures[0]["loss"], figures[1]["loss"]);
  EXPECT_THAT(bytes_of("run/config.textproto"), EndsWith("# Mine.\n"));
  EXPECT_THAT(run({"train", "--config", "run/config.textproto", "--steps", "1"}).err,
              HasSubstr("the learning rate is 0 from step 4"));
}

TEST_F(Games, TheCommandToTrainFurtherKeepsTheDevice) {
  // A run whose loss has risen is not told to train further.
  const Words two = preset("run") + Words{"--steps=2", "--set=training.lr_schedule[0].lr[1]=1e-6"};
  EXPECT_THAT(run(two).out, HasSubstr("--out run --steps 4\n"));
  EXPECT_THAT(run(two + Words{"--strict-f32", "--device=cpu"}).out,
              HasSubstr("--out run --steps 4 --device cpu --strict-f32\n"));
}

TEST_F(Games, APresetSaysWhetherItGotWorse) {
  const auto at_rate = [&](const std::string& rate) {
    return run(preset(rate) + Words{"--steps=4", "--set=training.lr_schedule[0].lr[1]=" + rate})
        .out;
  };
  EXPECT_THAT(at_rate("0.01"), HasSubstr("validation loss was lower at step 0"));
  EXPECT_THAT(at_rate("1e-6"), ContainsRegex("right\\)\nThe schedule is finished"));
}

TEST_F(Games, ATimedPresetRepeatsFromItsConfig) {
  unpack("one", 1);
  const Outcome outcome = run(preset("run", "one") + Words{"--time", "0.5s", "--json"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("too few games to hold some out"));
  const auto report = nlohmann::json::parse(outcome.out);
  const std::string net = bytes_of(report["net"].get<std::string>());
  for (const char* folder : {"checkpoints", "metrics", "nets"})
    fs::remove_all(dir / "run" / folder);
  json_of({"train", "--config", "run/config.textproto", "--until", report["step"].dump()});
  EXPECT_TRUE(bytes_of(report["net"].get<std::string>()) == net);
}

TEST_F(Games, ATimedPresetPlansForItsLoader) {
  // Nearly every game that is read gives no position, so a step takes over 40 ms.
  const std::string unpacker = "{ position_sampling_rate: 1e-4 diff_focus { min: 0.001 } }";
  const auto report = json_of(
      preset("run") +
      Words{"--time", "2s", "--set", "data_loader.stage[5].chunk_unpacker=" + unpacker, "--set",
            "data_loader.stage[6].shuffling_frame_sampler.reservoir_size_per_thread=1"});
  EXPECT_LT(report["steps"], 50);
}

TEST_F(Games, APresetRefusesBadInputBeforeItWrites) {
  write_file(dir / "bad/game.gz", "not a game");
  EXPECT_THAT(refusal(1, preset("run", "missing")), HasSubstr("missing"));
  EXPECT_THAT(refusal(1, preset("run", "bad")), HasSubstr("bad"));
  EXPECT_THAT(refusal(1, preset("run") + Words{"--set", "nmae=1"}), HasSubstr("nmae"));
  write_file(dir / "zipped/games.tar", "\x1f\x8b" + std::string(2000, 'z'));
  EXPECT_THAT(refusal(1, preset("run", "zipped")), HasSubstr("is not an uncompressed tar"));
  EXPECT_THAT(refusal(2, preset("a\nb")), HasSubstr("--out: "));
  EXPECT_THAT(refusal(2, preset("run", "caf\xe9")), HasSubstr("--data: "));
  EXPECT_THAT(refusal(2, {"train", "--preset", "tiyn"}), HasSubstr("did you mean tiny?"));
  EXPECT_FALSE(exists("run"));
}

TEST_F(Games, APresetRefusesAnotherPresetsFolderAndACopiedOne) {
  json_of(preset("run") + Words{"--steps", "1"});
  EXPECT_THAT(refusal(1, {"train", "--preset", "medium", "--data", "data", "--out", "run"}),
              HasSubstr("was made for the preset tiny"));
  fs::copy(dir / "run", dir / "copy", fs::copy_options::recursive);
  EXPECT_THAT(refusal(1, preset("copy")), HasSubstr("moved or copied"));
}

TEST_F(Games, ARefusedPresetLeavesTheConfigAlone) {
  refusal(1, preset("run") + Words{"--from-step", "3"});
  EXPECT_FALSE(exists("run/config.textproto"));

  Process live(dir.path(), preset("run") + Words{"--steps", "100000", "--threads", "1"}, {});
  live.await("computing in");
  const std::string text = bytes_of("run/config.textproto");
  const Words longer = {"--steps", "200000"};
  unpack("other", 1);
  refusal(1, preset("run", "other") + longer);
  live.signal(SIGINT);
  EXPECT_EQ(live.finish().status, 0);
  write_file(dir / "bad/game.gz", "not a game");
  refusal(1, preset("run", "missing") + longer);
  refusal(1, preset("run", "bad"));
  EXPECT_EQ(bytes_of("run/config.textproto"), text);
}

TEST_F(Games, APresetStoresNewDataAndWarnsWhenOutgrown) {
  unpack("far/one", 1);
  fs::create_directory(dir / "far/near");
  fs::create_directory_symlink("far/near", dir / "link");
  json_of(preset("run", "link/../one") + Words{"--steps", "1", "--set", "name=mine"});
  EXPECT_THAT(bytes_of("run/config.textproto"), HasSubstr("/far/one\""));

  const Outcome outcome = run(preset("run", ".") + Words{"--steps", "2"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(
      outcome.err,
      ContainsRegex(
          "reservoir_size_per_thread: 325, where this run has 25.*another --out.*--data wins"));
  EXPECT_THAT(bytes_of("run/config.textproto"),
              HasSubstr(fs::canonical(dir.path()).string() + "\""));
}

TEST_F(Games, APresetLearnsTheResultOfV3Games) {
  // V3 lacks the format's field, and all after the result.
  std::string record = leela::serialize_game(leela::testing::played_game(0, 1)).erase(4, 4);
  record.resize(leela::record_size(3));
  record[0] = 3;
  write_file(dir / "old/game.gz", record);
  json_of({"train", "--preset", "tiny", "--data", "old", "--out", "run", "--batch-size", "101",
           "--steps", "1"});
  EXPECT_THAT(bytes_of("run/config.textproto"), ::testing::Not(HasSubstr("value_type: BEST")));
}

TEST_F(Games, APresetAndEvalTakeShuffledPositions) {
  leela::Game game = leela::testing::played_game(0, 8);
  std::swap(game[1], game[6]);
  write_file(dir / "shuffled/game.gz", leela::serialize_game(game));
  const nlohmann::json run = json_of({"train", "--preset", "tiny", "--data", "shuffled", "--out",
                                      "run", "--batch-size", "4", "--steps", "1"});
  EXPECT_EQ(json_of({"eval", "--net", run.at("net"), "--data", "shuffled"}).at("positions"), 8);
}

TEST_F(Games, TheDemoRunsInAnyFolder) {
  Process demo(dir.path(), {"demo"}, {});
  demo.await("train loss");
  demo.signal(SIGINT);
  const Outcome outcome = demo.finish();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(
      outcome.out,
      ContainsRegex("repeat the command.*tabiya uci --net .*lc0 --weights=.*demo-run/nets/"));
  EXPECT_TRUE(bytes_of("demo-run/games/demo.tar") == bytes_of(TABIYA_DEMO_GAMES));
}

}  // namespace
}  // namespace tabiya::app::testing
