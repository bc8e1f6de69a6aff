#include "tests/app/program.h"

namespace tabiya::app::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using Usage = ProgramTest;

TEST_F(Usage, EveryCommandIsListedAndHasAnExample) {
  const Outcome overview = run({"--help"});
  EXPECT_EQ(overview.status, 0);
  for (const std::string name : {"demo", "train", "init", "export", "describe", "eval", "bench"}) {
    EXPECT_THAT(overview.out, HasSubstr("\n  " + name + " "));
    const Outcome help = run({name, "--help"});
    EXPECT_EQ(help.status, 0);
    EXPECT_THAT(help.out, HasSubstr("Example:\n  tabiya " + name + " --"));
  }
  EXPECT_TRUE(json_of({"--version"}).contains("version"));
}

TEST_F(Usage, CommandsAreGroupedByTaskAndFlagsByTopic) {
  EXPECT_THAT(run({"--help"}).out,
              ::testing::ContainsRegex("\nTrain a net:\n  demo .*\n\nPlay.*:\n  play "));
  EXPECT_THAT(run({"data", "--help"}).out,
              AllOf(HasSubstr("\n  data pack "), Not(HasSubstr("Train a net:"))));
  EXPECT_THAT(run({"train", "--help"}).out,
              ::testing::ContainsRegex("--preset .*\nGames in PGN:\n +--player "));
  EXPECT_THAT(run({"match", "--help"}).out, Not(HasSubstr("Self-play")));
}

TEST_F(Usage, ASlipGetsTheNearestName) {
  EXPECT_THAT(refusal(2, {"trian"}), HasSubstr("did you mean train?"));
  EXPECT_THAT(refusal(2, train + Words{"--step", "1"}), HasSubstr("did you mean --steps?"));
  EXPECT_THAT(refusal(1, train + Words{"--set", "training.max_grad_nrom=1"}),
              HasSubstr("max_grad_norm"));
}

TEST_F(Usage, BadUsageIsStatus2AndStartsNothing) {
  const std::vector<std::pair<Words, std::string>> cases = {
      {{}, "a command is required"},
      {{"train"}, "--config or --preset or --from is required"},
      {{"describe"}, "--config or --net is required"},
      {{"describe", "--net", "n.pb", "--set", "a=b"}, "--net cannot be used with --set"},
      {Words{"export"} + config, "--output is required"},
      {train + Words{"--out", "run"}, "--out cannot be used with --config"},
      {train + Words{"--steps"}, "--steps needs a value"},
      {train + Words{"--steps", "--profile"}, "--steps needs a value"},
      {train + Words{"--output=", "net.pb"}, "--output needs a value"},
      {train + Words{"--output", ""}, "--output needs a value"},
      {train + Words{"--resume-only=no"}, "--resume-only takes no value"},
      {{"describe", "--net", "n.pb", "--json=true"}, "--json takes no value"},
      {train + Words{"--resume-only="}, "--resume-only takes no value"},
      {train + Words{"--resume-only={}"}, "--resume-only takes no value"},
      {train + Words{"--help=true"}, "--help takes no value"},
      {{"--version=true"}, "--version takes no value"},
      {{"train", "--preset", "tinu"}, "--preset: unknown value \"tinu\"\n  fix: did you mean"},
      {{"train", "--preset", "tiny", "--no-upload"},
       "--no-upload cannot be used with --preset\n  fix: leave one of them out"},
      {train + Words{"--player", "a"}, "--player requires --pgn"},
      {train + Words{"--steps", "0x10"}, "is not a whole number"},
      {train + Words{"--seed", "99999999999999999999"}, "is not a whole number"},
      {{"data", "weights", "games", "--q-weight", "nan"}, "is not a number"},
      {{"trian", "--help"}, "did you mean train?"},
      {{"data"}, "a command is required"},
      {{"data", "chekc"}, "did you mean check?"},
      {{"stray", "train"}, "unknown command \"stray\""},
      {{"export", "--outptu", "n.pb"}, "did you mean --output?"},
      {train + Words{"--steps", "-1"}, "--steps: \"-1\""},
      {train + Words{"--steps", "1", "--steps", "2"}, "--steps is given twice"},
      {train + Words{"-steps", "1"}, "did you mean --steps?"},
      {train + Words{"--steps", "1", "--until", "2"}, "--until cannot be used with --steps"},
      {train + Words{"--time", "nan"}, "is not a duration"},
      {train + Words{"--time", "5m2h"}, "is not a duration"},
      {train + Words{"--set", "name"}, "PATH=VALUE"},
      {train + Words{"--batch-size", "2"}, "--batches cannot be used with --batch-size"},
      {train + Words{"--device", "tpu"}, "--device"},
      {train + Words{"--device", "cuda:x"}, "--device"},
      {Words{"export", "--output", "n.pb", "--batch-size", "2"} + config, "--batch-size"},
      {Words{"describe", "--data", "games"} + config, "--data"},
      {Words{"bench", "--data", "games"} + config, "--data"},
      {train + Words{"stray"}, "stray"}};
  for (const auto& [words, message] : cases) EXPECT_THAT(refusal(2, words), HasSubstr(message));
  EXPECT_FALSE(exists("checkpoints"));
}

TEST_F(Usage, AGpuThatCannotBeUsedIsRefusedInOneLine) {
  EXPECT_EQ(refusal(2, train + Words{"--device", "cuda:0,0"}),
            "error: --device: \"cuda:0,0\" is not auto, cpu, cuda, cuda:N or cuda:N,M\n");
  // No machine has this one, whether it lacks a GPU, a driver or the backend.
  for (const Words& command : {train, Words{"demo"}, Words{"position", "--net", "net.pb.gz"}}) {
    const std::string message = refusal(1, command + Words{"--device", "cuda:99"});
    EXPECT_THAT(message, ::testing::StartsWith("error: --device cuda:99: "));
    EXPECT_EQ(std::ranges::count(message, '\n'), 1) << message;
  }
}

TEST_F(Usage, UnderscoresEqualDashesInNamesOnly) {
  const auto made =
      json_of(Words{"init", "--override_training-steps=7", "--set=training.checkpoint.path=a_b",
                    "--set", "training.max_grad_norm=1"} +
              config);
  EXPECT_EQ(made["checkpoint"], "a_b/7");
}

TEST_F(Usage, NumbersAreDecimalAndPathsMayLookLikeFlagsOrCommands) {
  EXPECT_EQ(json_of(Words{"init", "--override-training-steps", "010"} + config)["step"], 10);
  EXPECT_THAT(refusal(1, {"data", "check", "train"}), HasSubstr("train: cannot read"));
  EXPECT_THAT(refusal(1, {"data", "check", ".", "--", "--b"}), HasSubstr("--b: cannot read"));
}

TEST_F(Usage, HelpWinsOverABadValue) {
  const Outcome help = run({"train", "--steps", "0", "--help"});
  EXPECT_EQ(help.status, 0);
  EXPECT_THAT(help.out, HasSubstr("Usage: tabiya train"));
}

TEST_F(Usage, AValueArrivesAsItWasTyped) {
  for (const std::string name :
       {"[g]", "[a,b]", "[]", "a,b", "{}", "%%", "++", "\"g\"", "'g'", " g "}) {
    for (const Words& words :
         {Words{"data", "prune", name, "--keep", "25"}, Words{"data", "check", "--", name},
          Words{"describe", "--net", name}, Words{"describe", "--net=" + name}}) {
      EXPECT_THAT(refusal(1, words), HasSubstr("error: " + name + ": ")) << words[1];
    }
    EXPECT_THAT(refusal(2, train + Words{"--set", name}), HasSubstr(name));
  }
}

TEST_F(Usage, AFailureIsJsonTooAndNamesStayText) {
  const std::string name = "\x1b[2J\"\xff.pb";
  const Outcome outcome = run({"describe", "--net", name, "--json"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(nlohmann::json::parse(outcome.out)["error"].get<std::string>(), HasSubstr("[2J\""));
  EXPECT_THAT(outcome.err, HasSubstr("\\x1b[2J\"\\xff.pb"));
  EXPECT_THAT(outcome.out + outcome.err, Not(HasSubstr("\x1b")));
}

}  // namespace
}  // namespace tabiya::app::testing
