// The commands that show what a config's loader does.

#include <fmt/core.h>

#include <utility>

#include "tabiya/app/training/settings.h"
#include "tabiya/leela/loader/metrics_json.h"
#include "tabiya/leela/run/run_setup.h"
#include "tabiya/leela/train/batch_file.h"
#include "tabiya/leela/util/endings.h"
#include "tabiya/leela/util/subprocess.h"

namespace tabiya::app {
namespace {

/// A batch file is made in memory, and a position takes 36 KB of it.
constexpr int64_t kMaxSavedPositions = 65536;

void check_output(const std::string& path, int64_t positions) {
  if (!leela::has_ending(path, ".safetensors") && !leela::has_ending(path, ".npz")) {
    throw UsageError(path + ": is not the name of a batch file",
                     "end the name in .safetensors or .npz");
  }
  if (positions > kMaxSavedPositions) {
    throw UsageError(fmt::format("--output: {} positions are more than the limit of {}", positions,
                                 kMaxSavedPositions),
                     "lower --num-batches or --batch-size");
  }
}

struct Sample : ConfigCommand {
  Integer num_batches{*this, "--num-batches", integer(1, INT32_MAX), "How many batches to draw",
                      kRequired};
  Output output{*this, "--output", "FILE",
                "Save them as a batch file, named *.safetensors or *.npz"};
  Overwrite overwrite{*this, needs(output)};

  Report run() override;
};

Report Sample::run() {
  const int64_t count = *num_batches;
  machine.apply();
  const leela::Config config = config_flags.read(leela::ModelSection::kOptional);
  const int64_t size = config.loader.batch_size();
  if (output) check_output(*output, count * size);
  output.claim();

  const leela::Batches games({}, config.loader, {.seed = machine.seed()}, listener);
  leela::BatchSource& stream = games.stream();
  std::vector<leela::Batch> batches;
  double first = 0;
  for (int64_t i = 0; i < count; ++i) {
    leela::Batch batch = stream.next();
    if (i == 0) first = seconds_since_start();
    if (output) batches.push_back(std::move(batch));
  }
  // The first batch also pays for the scan and for filling the reservoir.
  const double rate =
      count == 1 ? static_cast<double>(size) / first
                 : static_cast<double>((count - 1) * size) / (seconds_since_start() - first);
  if (output) {
    outputs().write(*output, [&](const std::filesystem::path& file) {
      leela::save_batch_file(file, batches, config.loader.input_format);
    });
  }

  const leela::LoaderCounts counts = games.loader()->counts("");
  Report report = {
      .text = fmt::format("speed        {:.0f} positions/s\n"
                          "first batch  {:.2f} s after the start\n"
                          "games        {} in the window, {} found bad\n",
                          rate, first, counts.games, counts.bad_games),
      .json = {{"positions_per_s", rate},
               {"first_batch_s", first},
               {"batches", count},
               {"positions", count * size},
               {"games", counts.games},
               {"bad_games", counts.bad_games},
               {"stage_metrics", leela::stage_metrics_json(games.loader()->metrics().total())}}};
  if (output) report.append({fmt::format("wrote        {}\n", *output), {{"output", *output}}});
  return report;
}

/// A DOT string that Graphviz shows as it is written, with its lines flush left.
std::string dot_text(std::string_view text) {
  std::string quoted = "\"";
  const std::string shown = printable(text);
  for (const char letter : shown) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += letter == '\n' ? "\\l" : letter == '&' ? "&amp;" : std::string(1, letter);
  }
  return quoted + '"';
}

std::string dot_of(const leela::LoaderSpec& loader) {
  std::string dot = "digraph loader {\n  rankdir=TB;\n  node [shape=box, fontname=monospace];\n";
  const auto add_edge = [&](leela::Port from, const std::string& to, const char* style) {
    dot += fmt::format("  stage{} -> {} [label={}{}];\n", from.stage, to,
                       dot_text(loader.stages[from.stage].outputs[from.output].name), style);
  };
  for (size_t i = 0; i < loader.stages.size(); ++i) {
    const leela::StageSpec& stage = loader.stages[i];
    dot += fmt::format("  stage{} [label={}];\n", i, dot_text(stage.name + "\n\n" + stage.text));
  }
  for (size_t i = 0; i < loader.stages.size(); ++i) {
    const std::string node = fmt::format("stage{}", i);
    for (const leela::Port input : loader.stages[i].inputs) add_edge(input, node, "");
    for (const leela::Port input : loader.stages[i].cache_inputs)
      add_edge(input, node, ", style=dashed");
  }
  int number = 0;
  for (const auto& [alias, port] : loader.outputs) {
    const std::string node = fmt::format("output{}", number++);
    dot += fmt::format("  {} [shape=ellipse, label={}];\n", node,
                       dot_text(alias.empty() ? "training" : alias));
    add_edge(port, node, "");
  }
  return dot + "}\n";
}

std::string render(const std::string& dot, const std::string& format) {
  return leela::filter_through({"dot", "-T" + format}, dot,
                               "install the package graphviz, or end the output's name in .dot");
}

struct Graph : Command {
  ConfigFlags config_flags{*this};
  Output file{*this, "--output", "FILE", "A .dot, a .png, or else SVG (default: DOT to stdout)"};
  Overwrite overwrite{*this, needs(file)};

  Report run() override {
    const leela::Config config = config_flags.read(leela::ModelSection::kOptional);
    if (config.loader.stages.empty()) {
      throw Error(config.source + ": has no data_loader", "add one, as in configs/tiny.textproto");
    }
    const std::string dot = dot_of(config.loader);
    file.claim();
    if (!file) return {dot, {{"dot", dot}}};
    const bool is_dot = leela::has_ending(*file, ".dot") || leela::has_ending(*file, ".gv");
    if (!is_dot && !leela::has_ending(*file, ".png") && !leela::has_ending(*file, ".svg")) {
      warn(*file + ": is written as SVG\n  fix: end the name in .svg, .png or .dot");
    }
    outputs().write(*file,
                    is_dot ? dot : render(dot, leela::has_ending(*file, ".png") ? "png" : "svg"));
    return {fmt::format("wrote {}\n", *file), {{"output", *file}}};
  }
};

}  // namespace

CommandInfo data_sample_command() {
  return {"data sample", "Run the loader without training, to time it or to save its batches",
          "tabiya data sample --config configs/tiny.textproto --num-batches 100", create<Sample>};
}

CommandInfo data_graph_command() {
  return {"data graph", "Draw the stages of a config's data loader",
          "tabiya data graph --config configs/tiny.textproto --output loader.svg", create<Graph>};
}

}  // namespace tabiya::app
