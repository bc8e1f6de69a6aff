#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "tabiya/leela/config/sections.h"
#include "tabiya/leela/config/stage_block.h"
#include "tabiya/leela/config/stage_reference.h"

namespace tabiya::leela {
namespace {

std::string_view name_of(StageItem item) {
  constexpr std::array kNames = {"paths", "sources", "games", "positions", "batches"};
  return kNames.at(static_cast<size_t>(item));
}

/// Wires stages to each other. What involves a stage whose block was refused is not checked.
class GraphReader {
 public:
  GraphReader(const schema::DataLoaderConfig& config, const Field& at) : config_(config), at_(at) {}

  LoaderSpec read() {
    for (const schema::StageConfig& stage : config_.stage()) add_stage(stage);
    for (size_t i = 0; i < blocks_.size(); ++i) connect_input(i);
    connect_outputs();
    // After a broken link these would only repeat it.
    if (whole_) check_cycles();
    if (whole_) check_all_read();
    return std::move(loader_);
  }

 private:
  Field stage_field(size_t stage) const { return (at_ / "stage")[static_cast<int64_t>(stage)]; }

  std::string reference_to(size_t stage, const std::string& output) const {
    return names_[stage] + (output.empty() ? "" : "." + output);
  }

  void refuse_link(const Field& at, const std::string& cause, const std::string& fix) {
    at.refuse(cause, fix);
    whole_ = false;
  }

  void add_stage(const schema::StageConfig& config) {
    const Field at = stage_field(names_.size());
    const std::string& name = config.name();
    if (name.empty()) {
      refuse_link(at / "name", "is missing", "name the stage");
    } else if (name.find('.') != std::string::npos) {
      refuse_link(at / "name", in_quotes(name) + " has a dot, so no input can refer to it",
                  "use a name without one");
    } else if (std::ranges::count(names_, name) > 0) {
      refuse_link(at / "name", "an earlier stage is also named " + in_quotes(name), "rename one");
    }
    names_.push_back(name);
    const std::optional<StageBlock>& block = blocks_.emplace_back(read_stage_block(config, at));
    loader_.stages.push_back({.name = name, .place = at.place()});
    if (block) loader_.stages.back().kind = block->kind;
    whole_ = whole_ && block.has_value();
  }

  /// Makes `reader` the one reader of the output that `reference` names.
  std::optional<Port> claim(std::string_view reference, StageItem wanted, const Field& reader) {
    const auto name = std::ranges::find(names_, stage_of(reference));
    if (name == names_.end()) {
      refuse_link(reader, "no stage is named " + in_quotes(stage_of(reference)),
                  names_.empty() ? "add the stages" : suggestion(stage_of(reference), names_));
      return std::nullopt;
    }
    const auto stage = static_cast<size_t>(name - names_.begin());
    if (!blocks_[stage]) return std::nullopt;
    const StageBlock& block = *blocks_[stage];
    const auto output = std::ranges::find(block.outputs, output_of(reference));
    if (output == block.outputs.end()) {
      std::vector<std::string> known;
      known.reserve(block.outputs.size());
      for (const std::string& other : block.outputs) known.push_back(reference_to(stage, other));
      refuse_link(reader, "there is no output " + in_quotes(reference),
                  known.empty() ? "give that stage an output" : suggestion(reference, known));
      return std::nullopt;
    }
    if (block.gives != wanted) {
      refuse_link(reader,
                  fmt::format("{} gives {}, but {} are needed", in_quotes(reference),
                              name_of(block.gives), name_of(wanted)),
                  "keep the order provider, source loader, pool, unpacker, tensor generator");
      return std::nullopt;
    }
    const Port port = {stage, static_cast<size_t>(output - block.outputs.begin())};
    const auto [first, is_first] = readers_.try_emplace({port.stage, port.output}, reader.path());
    if (!is_first) {
      refuse_link(reader,
                  fmt::format("{} also reads {}, and competing readers are not supported yet",
                              first->second, in_quotes(reference)),
                  "divide the games with a chunk_source_splitter");
    }
    return port;
  }

  void connect_input(size_t stage) {
    if (!blocks_[stage]) return;
    const auto& inputs = config_.stage(static_cast<int>(stage)).input();
    const std::optional<StageItem> takes = blocks_[stage]->takes;
    const Field at = stage_field(stage) / "input";
    if (inputs.size() != (takes ? 1 : 0)) {
      return refuse_link(
          at, fmt::format("this stage takes {} input, not {}", takes ? "one" : "no", inputs.size()),
          takes ? fmt::format("name one stage that gives {}", name_of(*takes)) : "remove it");
    }
    if (!takes) return;
    if (const auto port = claim(inputs[0], *takes, at[0])) loader_.stages[stage].inputs = {*port};
  }

  void connect_outputs() {
    const Field at = at_ / "output";
    std::set<std::string> aliases;
    for (int i = 0; i < config_.output_size(); ++i) {
      const std::string alias(alias_of(config_.output(i)));
      if (!aliases.insert(alias).second) {
        refuse_link(at[i], "an earlier output also has the alias " + in_quotes(alias),
                    R"(give each but training's an alias of its own, as in "test:batches")");
      } else if (const auto port =
                     claim(without_alias(config_.output(i)), StageItem::kBatches, at[i])) {
        loader_.outputs[alias] = *port;
      }
    }
    if (!aliases.contains("")) {
      refuse_link(at, "there is no output without an alias, which is the one that training reads",
                  R"(add output: "NAME" with the name of a tensor_generator stage)");
    }
  }

  void check_cycles() {
    for (size_t start = 0; start < names_.size(); ++start) {
      size_t stage = start;
      for (size_t hops = 0; hops < names_.size() && !loader_.stages[stage].inputs.empty(); ++hops) {
        stage = loader_.stages[stage].inputs.front().stage;
        if (stage != start) continue;
        return refuse_link(stage_field(start) / "input",
                           in_quotes(names_[start]) + " is in a cycle, so it would wait for itself",
                           "let its inputs lead back to a file_path_provider");
      }
    }
  }

  void check_all_read() const {
    for (size_t stage = 0; stage < names_.size(); ++stage) {
      const std::vector<std::string>& outputs = blocks_[stage]->outputs;
      for (size_t output = 0; output < outputs.size(); ++output) {
        const bool refused_as_twin = std::ranges::count(outputs, outputs[output]) > 1;
        if (refused_as_twin || readers_.contains({stage, output})) continue;
        stage_field(stage).refuse(
            "nothing reads the output " + in_quotes(reference_to(stage, outputs[output])),
            "name it as a stage's input or in data_loader.output, or remove it");
      }
    }
  }

  const schema::DataLoaderConfig& config_;
  Field at_;
  LoaderSpec loader_;
  std::vector<std::string> names_;
  std::vector<std::optional<StageBlock>> blocks_;
  std::map<std::pair<size_t, size_t>, std::string> readers_;  ///< Field paths, by port.
  bool whole_ = true;                                         ///< Every link so far is good.
};

}  // namespace

LoaderSpec read_loader(const schema::DataLoaderConfig& config, const Field& at) {
  if (config.stage().empty() && config.output().empty()) return {};
  if (config.stage_size() > kMostStages) {
    (at / "stage")
        .refuse(fmt::format("{} stages are too many", config.stage_size()),
                fmt::format("use at most {}", kMostStages));
    return {};
  }
  return GraphReader(config, at).read();
}

}  // namespace tabiya::leela
