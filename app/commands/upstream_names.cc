// The programs of lczero-training, under their own names and flags. The build links each name to
// this program.

#include <algorithm>
#include <filesystem>

#include "tabiya/app/cli/command.h"
#include "tabiya/engine/base/threads.h"
#include "tabiya/leela/config/edit.h"
#include "tabiya/leela/netfile/net_file.h"
#include "tabiya/leela/util/endings.h"

namespace tabiya::app {
namespace {

/// Changes a command's flags before they are parsed.
using Change = std::function<void(Command&)>;

Flag& flag_named(const Command& command, const std::string& name) {
  return **std::ranges::find(command.flags, name, &Flag::name);
}

std::vector<std::string> tars_in(const std::string& folder) {
  std::vector<std::string> tars;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (leela::has_ending(entry.path().native(), ".tar")) tars.push_back(entry.path());
  }
  if (error) throw Error(folder + ": cannot list: " + error.message(), "name a folder of tars");
  if (tars.empty()) {
    throw Error(folder + ": has no .tar file",
                "the commands of `tabiya data` also take loose games and subfolders");
  }
  std::ranges::sort(tars);
  return tars;
}

Change without(const std::vector<std::string>& names) {
  return [=](Command& command) {
    for (const std::string& name : names) command.hide({&flag_named(command, name)});
  };
}

Change renamed(const std::string& ours, const std::string& theirs, bool required = false) {
  return [=](Command& command) {
    Flag& flag = flag_named(command, ours);
    flag.name = theirs;
    flag.rules.count = Count::kOne;
    flag.rules.required = required;
  };
}

Change with_default(const std::string& name, const std::string& value) {
  return [=](Command& command) {
    Flag& flag = flag_named(command, name);
    flag.rules.required = false;
    flag.help += " (default: " + value + ")";
    command.before_run.emplace_back([&flag, value] {
      if (flag.given.empty()) flag.take(value);
    });
  };
}

/// Adds a flag that only makes sense in Python, and is refused with this fix.
Change refusing(const std::string& name, const std::string& placeholder, const std::string& fix) {
  return [=](Command& command) {
    const auto flag = std::make_shared<Flag>(command, name, placeholder, "Refused: " + fix);
    command.before_run.emplace_back([flag, fix] {
      if (!flag->given.empty()) throw UsageError(flag->name + " is not supported", fix);
    });
  };
}

/// Replaces the paths with --input-dir, which stands for the tars directly in one folder.
Change input_dir(bool required) {
  return [=](Command& command) {
    Flag& flag = flag_named(command, "PATH");
    flag.help = "The tars directly in this folder";
    renamed("PATH", "--input-dir", required)(command);
    if (!required) with_default("--input-dir", ".")(command);
    command.before_run.emplace_back([&flag] { flag.given = tars_in(flag.given.front()); });
  };
}

/// Replaces --threads with --num-threads, where 0 stands for all cores.
void num_threads(Command& command) {
  auto& flag = dynamic_cast<Integer&>(flag_named(command, "--threads"));
  flag.name = "--num-threads";
  flag.parse = [parse = flag.parse](const std::string& word) {
    return word == "0" ? usable_cores() : parse(word);
  };
}

struct PythonOnly : Command {
  Text script{*this, "SCRIPT", "FILE", "Python"};
  Text expression{*this, "--expr", "TEXT", "Python"};
  Flag inputs{*this, "--input", "NAME=PATH", "A net", kRepeatable};
  Text output{*this, "--output", "FILE", "A net"};
  Text encoding{*this, "--encoding", "NAME", "The encoding of the output net"};
  Overwrite overwrite{*this};

  Report run() override {
    throw Error("lc0-weights runs a Python script, and this program has no Python",
                "install tabiya's Python package, which has it. Without Python, `tabiya weights "
                "average`, `graft`, `convert` and `diff` do its usual jobs");
  }
};

struct Leela2Jax : Command {
  Text input{*this, "NET", "NET", "The net", kRequired};
  Switch prints{*this, "--print-model-config", "Print the fields of a config's model section"};
  Output config_file{*this, "--output-model-config", "FILE", "Write them there"};
  Choice dtype{*this, "--compute-dtype", choice("TYPE", {"F32", "BF16", "F16"}),
               "Their compute_dtype (default: F32)"};
  Choice weights_dtype{*this, "--weights-dtype", choice("TYPE", {"F32"}), "Only F32"};
  Output net_file{*this, "--output-leela-verification", "FILE",
                  "Import the net, and export it there"};
  Text serialized{*this, "--output-serialized-jax", "FILE",
                  "Refused: use `tabiya weights convert`"};
  Overwrite overwrite{*this};

  Report run() override {
    if (serialized) {
      throw UsageError("--output-serialized-jax is not supported",
                       "use `tabiya weights convert NET --output FILE.safetensors`");
    }
    config_file.claim();
    net_file.claim();
    leela::LoadedNet loaded = leela::load_net(*input);
    warn(loaded.warnings);
    leela::Net& net = loaded.net;
    const std::string type = dtype.value_or("F32");
    net.model.compute_dtype = type == "BF16"  ? DType::kBF16
                              : type == "F16" ? DType::kF16
                                              : DType::kF32;
    net.min_version = loaded.min_version;
    net.license = loaded.license;
    const std::string text = leela::model_fields_text(net.model);
    if (net_file)
      outputs().write(*net_file,
                      [&](const std::filesystem::path& file) { leela::save_net(file, net); });
    if (config_file) outputs().write(*config_file, text);
    return {prints ? text : "", {{"step", net.step}, {"model_config", text}}};
  }
};

}  // namespace

std::vector<CommandInfo> upstream_names(const std::vector<CommandInfo>& commands) {
  std::vector<CommandInfo> programs = {
      {"lc0-weights", "Refused, since it runs Python: use the one of tabiya's Python package",
       "tabiya weights average a.pb.gz b.pb.gz --output mean.pb.gz", create<PythonOnly>,
       /*is_upstream=*/true}};
  const auto add = [&](const std::string& name, const char* ours, const std::string& example,
                       const std::vector<Change>& changes = {}) -> CommandInfo& {
    const CommandInfo& base = *std::ranges::find(commands, ours, &CommandInfo::name);
    const auto make = [make_ours = base.make, changes] {
      std::unique_ptr<Command> command = make_ours();
      for (const Change& change : changes) change(*command);
      return command;
    };
    return programs.emplace_back(
        CommandInfo{name, base.summary, name + " " + example, make, /*is_upstream=*/true});
  };
  const std::string config = "--config run.textproto";
  const Change output_csv = renamed("--output", "--output-csv");
  add("lc0-init", "init", config + " --lczero_model net.pb.gz",
      {without({"--keep-state", "--orbax"})});
  add("lc0-train", "train", config,
      {without({"--preset", "--from", "--pgn", "--out", "--resume-only"})})
      .summary = "Resume a run";
  add("lc0-daemon", "daemon", config,
      {refusing("--memory-profile-dir", "DIR", "`tabiya check --json` estimates the memory")});
  add("lc0-tui", "tui", config);
  add("lc0-jax2leela", "export", config + " --output net.pb.gz");
  add("lc0-describe", "describe", config + " --weight_paths",
      {without({"--shapes", "--net"}), renamed("--state", "--shapes")})
      .summary = "Show the latest checkpoint";
  add("lc0-eval", "eval", config + " --dump-json dump.json",
      {with_default("--num-samples", "10"), refusing("--dump-shelve", "FILE", "use --dump-json")});
  add("lc0-migrate-checkpoint", "migrate", config + " --rules_file rules.textproto --overwrite",
      {refusing("--serialized-model", "", "checkpoints are safetensors, and need no such step")});
  add("lc0-backfill-metrics", "backfill", config + " --metrics validation");
  add("lc0-overfit", "overfit", config + " --num-steps 100");
  add("lc0-tune-lr", "tune-lr", config + " --start-lr 1e-5 --num-steps 500");
  add("lc0-test-dataloader", "data sample", config,
      {with_default("--num-batches", "10"), renamed("--output", "--npz-output")});
  add("dump_chunk", "data dump", "--chunk_path training.1.gz",
      {renamed("PATH", "--chunk-path", /*required=*/true)});
  add("filter_chunks", "data filter", "--input_dir games --plane_values 0xff00,0x42",
      {input_dir(/*required=*/false), renamed("--output", "--output-dir"),
       with_default("--output-dir", ".")});
  add("result_distribution", "data results", "a.tar b.tar --output_csv results.csv",
      {output_csv, num_threads});
  add("startpos_policy_distribution", "data openings", "--input_dir games",
      {input_dir(/*required=*/false), output_csv});
  add("position_weight_stats", "data weights", "--input_dir games", {input_dir(/*required=*/true)});
  add("lc0-dataloader-viz", "data graph", config + " --output loader.svg",
      {renamed("--output", "--output", /*required=*/true)});
  return programs;
}

CommandInfo leela2jax_command() {
  return {"lc0-leela2jax", "Derive a net's model config, and write the net again",
          "lc0-leela2jax net.pb.gz --print-model-config", create<Leela2Jax>, /*is_upstream=*/true};
}

}  // namespace tabiya::app
