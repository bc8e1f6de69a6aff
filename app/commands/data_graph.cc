#include <fmt/core.h>

#include "tabiya/app/training/settings.h"
#include "tabiya/leela/util/endings.h"
#include "tabiya/leela/util/subprocess.h"

namespace tabiya::app {
namespace {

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
  Overwrite overwrite{*this, {.needs = {&file}}};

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

CommandInfo data_graph_command() {
  return {"data graph", "Draw a config's loader",
          "tabiya data graph --config configs/tiny.textproto --output loader.svg", create<Graph>};
}

}  // namespace tabiya::app
