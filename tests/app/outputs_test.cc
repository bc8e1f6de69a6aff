// Gives every command that writes an output that is its input, a stranger's file, and a part of a
// checkpoint. To add a command or a flag that takes a path, add it to cases() or to kReadFlags:
// EveryCommandAndFlagIsListed fails until then.

#include <map>
#include <regex>
#include <set>
#include <sstream>

#include "tabiya/engine/io/file.h"
#include "tests/app/folder_state.h"
#include "tests/app/program.h"

namespace tabiya::app::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

const std::string kStranger("a stranger's\0file", 17);
constexpr const char* kPart = "checkpoints/8/parameters.safetensors";
constexpr const char* kGame = "data/training.0.gz";
constexpr const char* kNet = "nets/8.pb.gz";
constexpr const char* kConfig = "run.textproto";
constexpr const char* kBatches = "batches.safetensors";

/// These flags name what a command only reads, in every command for which no case has them.
const std::set<std::string> kReadFlags = {"--batches",       "--book",
                                          "--chunk-path",    "--config",
                                          "--data",          "--from",
                                          "--gaviota-paths", "--input",
                                          "--input-dir",     "--migration-config",
                                          "--net",           "--onnx-model",
                                          "--orbax",         "--policy-substitutions",
                                          "--rules-file",    "--syzygy-paths",
                                          "--weights",       "eval --pgn",
                                          "lc0-eval --pgn",  "train --pgn",
                                          "--teacher"};
/// These flags are refused whatever their value.
const std::set<std::string> kRefusedFlags = {"--dump-shelve", "--memory-profile-dir",
                                             "--output-serialized-jax", "lc0-weights --output",
                                             "lc0-weights --overwrite"};
/// These stand in the help for values that are not paths.
const std::set<std::string> kOtherValues = {
    "6|7",  "ARG",        "DATE",       "DEVICE", "DURATION", "FEN",  "FIELD",   "HEAD",
    "LIST", "S",          "UCI",        "N",      "NAME",     "P",    "CONTROL", "CHANCE",
    "KIND", "PATH=VALUE", "Q",          "RATE",   "T",        "TEXT", "TYPE",    "X",
    "X.Y",  "MOVE",       "NAME=VALUE", "CLOCK",  "ELO0,ELO1"};

enum class Overwrite : uint8_t {
  kReplaces,  ///< With --overwrite, the command replaces a stranger's file.
  kNever,
};

struct Case {
  std::string command;
  Words words;
  std::string flag;
  std::string value;
  /// The files that the command reads. Each is tried as the output.
  Words inputs;
  /// The file that the command would write, if that is not the flag's value.
  std::string target;
  Overwrite overwrite = Overwrite::kReplaces;
};

void PrintTo(const Case& test, std::ostream* out) { *out << test.command << ' ' << test.flag; }

std::vector<Case> cases() {
  const Words config = {"--config", kConfig};
  const Words run = config + Words{"--batches", kBatches, "--threads", "1"};
  const Words taught = run + Words{"--steps", "1",
                                   "--set",   "training.teacher.net=teacher.pb.gz",
                                   "--set",   "training.initial_weights=first.pb.gz"};
  const Words taught_inputs = {kConfig, kBatches, "teacher.pb.gz", "first.pb.gz"};
  const Words sweep = run + Words{"--num-steps", "2", "--start-lr", "1e-4"};
  const Words first_position = {"--plane-values", "0xff00"};
  const std::string fixed_net = "export.destination_filename=out.pb.gz";
  constexpr Overwrite kNever = Overwrite::kNever;

  std::vector<Case> all = {
      {"demo", {}, "--out", "out", {}, "out/nets/tiny-00001000.pb.gz", kNever},
      {"train",
       {"--from", kNet, "--data", "data"},
       "--out",
       "out",
       {kNet},
       "out/best.pb.gz",
       kNever},
      {"train",
       {"--from", kNet, "--pgn", "a.pgn"},
       "--out",
       "out",
       {"a.pgn"},
       "out/games/games-000001.tar",
       kNever},
      {"selfplay",
       {"--net", kNet, "--games", "1", "--nodes", "1"},
       "--output",
       "out",
       {kNet},
       "out/game-000001.gz",
       kNever},
      {"weights average",
       {kNet, "teacher.pb.gz"},
       "--output",
       "out.pb.gz",
       {kNet, "teacher.pb.gz"}},
      {"weights graft",
       {kNet, "--from", "teacher.pb.gz", "--field", "policy_heads"},
       "--output",
       "out.pb.gz",
       {kNet, "teacher.pb.gz"}},
      {"weights convert", {kNet}, "--output", "out.pb.gz", {kNet}},
      {"report", {kConfig}, "--output", "out.html", {kConfig, kNet, kGame}},
      {"bench", config + Words{"--seconds", "0.01"}, "--trace", "out.json", {kConfig}},
      {"bench", config + Words{"--dry-run", "--device", "cuda"}, "--calls", "out.txt", {kConfig}},
      {"weights convert", {kNet}, "--output", "out.safetensors", {kNet}},
      {"match",
       {kNet, "teacher.pb.gz", "--games", "2"},
       "--pgn",
       "out.pgn",
       {kNet, "teacher.pb.gz"}},
      {"lc0-leela2jax", {kNet}, "--output-model-config", "out.txt", {kNet}},
      {"lc0-leela2jax", {kNet}, "--output-leela-verification", "out.pb.gz", {kNet}},
      {"data sample",
       config + Words{"--num-batches", "1"},
       "--output",
       "out.safetensors",
       {kConfig, kGame}},
      {"lc0-test-dataloader", config, "--npz-output", "out.npz", {kConfig, kGame}},
      {"data from-pgn", {"a.pgn"}, "--output", "out", {"a.pgn"}, "out/games-000001.tar"},
      {"data pack",
       {"data", "--games-per-pack", "2"},
       "--output",
       "out",
       {kGame},
       "out/games-000002.tar"},
      {"data unpack", {"data"}, "--output", "out", {kGame}, "out/training.3.gz"},
      {"data rescore", {"data"}, "--output", "out", {kGame}, "out/training.3.gz"},
      {"data rescore", {"data", "--output", "rescored"}, "--nnue-plain-file", "out.txt", {kGame}},
      {"data split", {"data", "--by-id"}, "--output", "out", {kGame}, "out/train/training.3.gz"},
      {"data filter",
       Words{"data"} + first_position,
       "--output",
       "out",
       {kGame},
       "out/training.3_0_0.gz"},
      {"filter_chunks",
       Words{"--input-dir", "tars"} + first_position,
       "--output-dir",
       "out",
       {"tars/games-000001.tar"},
       "out/games-000001_3_0.gz"},
      {"data results", {"data"}, "--output", "out.csv", {kGame}},
      {"result_distribution", {"data"}, "--output-csv", "out.csv", {kGame}},
      {"data openings", {"data"}, "--output", "out.csv", {kGame}},
      {"startpos_policy_distribution",
       {"--input-dir", "tars"},
       "--output-csv",
       "out.csv",
       {"tars/games-000001.tar"}},
      {"rescore_chunk", {}, "--chunk-path", kGame, {kGame}, "data/training.0_rescored.gz"},
  };
  // Upstream's name takes the same words as ours.
  const auto add = [&](const Words& commands, Case test) {
    for (const std::string& command : commands) {
      test.command = command;
      all.push_back(test);
    }
  };
  const Words train = {"train", "lc0-train"};
  add(train, {"", taught, "--output", "out.pb.gz", taught_inputs});
  add(train, {"", taught, "--output", "out.safetensors", taught_inputs});
  add(train, {"", taught, "--trace", "out.json", taught_inputs});
  add(train, {"", taught, "--set", fixed_net, taught_inputs, "out.pb.gz", kNever});
  add(train, {"", taught, "--set", "log_filename=out.log", taught_inputs, "out.log", kNever});
  add({"daemon", "lc0-daemon", "check"},
      {"", config, "--set", fixed_net, {kConfig}, "out.pb.gz", kNever});
  add({"init", "lc0-init"}, {"",
                             config + Words{"--weights", "teacher.pb.gz"},
                             "--set",
                             fixed_net,
                             {"teacher.pb.gz"},
                             "out.pb.gz",
                             kNever});
  add({"export", "lc0-jax2leela"}, {"", config, "--output", "out.safetensors", {kConfig}});
  for (const char* flag : {"--output", "--gradients", "--dump-file"}) {
    add({"eval", "lc0-eval"},
        {"", run + Words{"--weights", kNet}, flag, "out.safetensors", {kConfig, kBatches, kNet}});
  }
  add({"eval", "lc0-eval"}, {"", run, "--dump-json", "out.json", {kConfig, kBatches}, "", kNever});
  for (const char* flag : {"--logfile", "--io-dump"})
    add({"tui", "lc0-tui"}, {"", config, flag, "out.log", {kConfig, kGame}, "", kNever});
  add({"migrate", "lc0-migrate-checkpoint"},
      {"", config, "--new-checkpoint", "out", {kConfig}, "out/8", kNever});
  add({"overfit", "lc0-overfit"},
      {"", run + Words{"--num-steps", "2"}, "--csv-file", "out.csv", {kConfig, kBatches}});
  add({"tune-lr", "lc0-tune-lr"}, {"", sweep, "--csv-output", "out.csv", {kConfig, kBatches}});
  add({"tune-lr", "lc0-tune-lr"}, {"", sweep, "--plot-output", "out.svg", {kConfig, kBatches}});
  add({"data graph", "lc0-dataloader-viz"}, {"", config, "--output", "out.dot", {kConfig, kGame}});
  return all;
}

Words split(const std::string& text) {
  std::istringstream in(text);
  return {std::istream_iterator<std::string>(in), {}};
}

class OutputsTest : public ProgramTest {
 protected:
  std::string help_of(const std::string& command) const {
    return run(split(command) + Words{"--help"}).out;
  }

  /// Those of the overview, and upstream's names, which are links beside the program.
  Words all_commands() const {
    Words commands;
    std::istringstream lines(help_of(""));
    const std::regex entry(R"(  ([a-z][a-z0-9-]*(?: [a-z][a-z0-9-]*)?) +[A-Z].*)");
    for (std::string line; std::getline(lines, line);) {
      if (std::smatch parts; std::regex_match(line, parts, entry)) commands.push_back(parts[1]);
    }
    for (const auto& file : fs::directory_iterator(fs::path(TABIYA_PROGRAM).parent_path())) {
      if (file.is_symlink() && fs::equivalent(file, TABIYA_PROGRAM))
        commands.push_back(file.path().filename());
    }
    return commands;
  }
};

TEST_F(OutputsTest, EveryCommandAndFlagIsListed) {
  std::set<std::string> tested;
  for (const Case& test : cases()) {
    tested.insert(test.command + " " + test.flag);
    tested.insert(test.command + " --overwrite");
  }
  const std::regex entry(R"( +(--[a-z0-9-]+)(?:, ?--[a-z0-9-]+)?(?: ([A-Z0-9][^ a-z]*))?(?: .*)?)");
  const Words commands = all_commands();
  ASSERT_THAT(commands, ::testing::IsSupersetOf({"train", "data from-pgn", "lc0-overfit"}));
  std::set<std::string> seen;
  for (const std::string& command : commands) {
    std::istringstream lines(help_of(command));
    for (std::string line; std::getline(lines, line);) {
      std::smatch parts;
      if (!std::regex_match(line, parts, entry)) continue;
      const std::string flag = parts[1];
      const std::string both = command + " " + flag;
      seen.insert(both);
      if (flag != "--overwrite" && (!parts[2].matched || kOtherValues.contains(parts[2]))) continue;
      const auto is_in = [&](const auto& names) {
        return names.contains(flag) || names.contains(both);
      };
      EXPECT_TRUE(tested.contains(both) || is_in(kReadFlags) || is_in(kRefusedFlags))
          << "`" << both << " " << parts[2] << "` may write, and has no case in this file";
    }
  }
  for (const Case& test : cases()) EXPECT_TRUE(seen.contains(test.command + " " + test.flag));
}

class EachOutput : public OutputsTest, public ::testing::WithParamInterface<Case> {
 protected:
  EachOutput() {
    add_games(0, 4);
    write_file(dir / "a.pgn", "[Result \"1-0\"]\n\n1. e4 e5 2. Nf3 1-0\n");
    json_of(train);
    json_of({"data", "pack", "data", "--output", "tars"});
    for (const char* copy : {"teacher.pb.gz", "first.pb.gz"}) fs::copy(dir / kNet, dir / copy);
  }

  Words line(const std::string& value, const Words& more) const {
    return split(test.command) + test.words + Words{test.flag, value} + more;
  }

  /// Returns the error.
  std::string expect_harmless_refusal(const Words& words) const {
    const FolderState before = folder_state(dir.path());
    const Outcome outcome = run(words);
    EXPECT_THAT(outcome.status, ::testing::AnyOf(1, 2)) << outcome.err;
    EXPECT_EQ(folder_state(dir.path()), before) << outcome.err;
    return outcome.err;
  }

  const Case& test = GetParam();
  const fs::path target = test.target.empty() ? test.value : test.target;
};

TEST_P(EachOutput, SparesInputsStrangersAndCheckpoints) {
  const bool has_flag = help_of(test.command).find("  --overwrite") != std::string::npos;
  const bool replaces = test.overwrite == Overwrite::kReplaces;
  const bool is_init = test.command.ends_with("init");
  Words forced = has_flag ? Words{"--overwrite"} : Words{};
  // In `train`, that flag needs a file of its own, and frees no other.
  if (test.command.ends_with("train") && !replaces) forced = forced + Words{"--trace", "t.json"};
  fs::create_directories((dir / target).parent_path());

  // The output's name must have a certain ending, so it is first a link to the protected file.
  for (const std::string& file : test.inputs + Words{kPart}) {
    SCOPED_TRACE(file);
    fs::create_symlink(dir / file, dir / target);
    const std::string error = expect_harmless_refusal(line(test.value, forced));
    EXPECT_THAT(error, HasSubstr(target));
    if (replaces) {
      EXPECT_THAT(error, HasSubstr(file == kPart ? "a part of a checkpoint" : "is an input"));
    }
    fs::remove(dir / target);
    if (test.target.empty()) expect_harmless_refusal(line(file, forced));
  }

  write_file(dir / target, kStranger);
  EXPECT_THAT(expect_harmless_refusal(line(test.value, is_init ? forced : Words{})),
              HasSubstr(target));
  if (!replaces) {
    expect_harmless_refusal(line(test.value, forced));
    return;
  }
  const Outcome outcome = run(line(test.value, forced));
  // These two need what not every machine has.
  if ((test.flag == "--plot-output" || test.flag == "--calls") && outcome.status != 0) {
    EXPECT_THAT(outcome.err, ::testing::ContainsRegex("gnuplot|CUDA"));
    return;
  }
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_NE(bytes_of(target), kStranger);
}

INSTANTIATE_TEST_SUITE_P(, EachOutput, ::testing::ValuesIn(cases()), [](const auto& entry) {
  const std::string name =
      entry.param.command + entry.param.flag + "_" + std::to_string(entry.index);
  return std::regex_replace(name, std::regex("[ -]+"), "_");
});

}  // namespace
}  // namespace tabiya::app::testing
