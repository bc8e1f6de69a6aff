#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "tabiya/leela/config/sections.h"
#include "tabiya/leela/config/stage_block.h"

namespace tabiya::leela {
namespace {

std::string_view name_of(StageItem item) {
  constexpr std::array kNames = {"paths",     "sources", "games",
                                 "positions", "batches", "cache requests"};
  return kNames.at(static_cast<size_t>(item));
}

std::string settings_text(schema::StageConfig config) {
  config.clear_name();
  config.clear_input();
  return config.Utf8DebugString();
}

/// Wires stages to each other. What involves a stage whose block was refused is not checked.
class GraphReader {
 public:
  GraphReader(const schema::DataLoaderConfig& config, const Field& at, bool is_open)
      : config_(config), at_(at), loader_{.is_open = is_open} {}

  LoaderSpec read() {
    for (const schema::StageConfig& stage : config_.stage()) add_stage(stage);
    for (size_t i = 0; i < blocks_.size(); ++i) connect_inputs(i);
    connect_outputs();
    // After a broken link, these checks would only report the same error again.
    if (whole_) check_cycles();
    if (whole_) set_cache_hits_aside();
    if (whole_) check_caches();
    if (whole_ && !loader_.is_open) check_all_read();
    check_tables("syzygy_paths", &RescorerSpec::syzygy_paths);
    check_tables("gaviota_paths", &RescorerSpec::gaviota_paths);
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
    StageSpec& stage = loader_.stages.emplace_back(
        StageSpec{.name = name, .place = at.place(), .text = settings_text(config)});
    whole_ = whole_ && block.has_value();
    if (!block) return;
    stage.kind = block->kind;
    stage.outputs.clear();
    for (const StageBlock::Output& output : block->outputs) stage.outputs.push_back(output.queue);
  }

  /// Makes `reader` a reader of the output that `reference` names.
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
    const auto output = std::ranges::find(block.outputs, output_of(reference),
                                          [](const auto& other) { return other.queue.name; });
    if (output == block.outputs.end()) {
      std::vector<std::string> known;
      known.reserve(block.outputs.size());
      for (const auto& other : block.outputs)
        known.push_back(reference_to(stage, other.queue.name));
      refuse_link(reader, "there is no output " + in_quotes(reference),
                  known.empty() ? "give that stage an output" : suggestion(reference, known));
      return std::nullopt;
    }
    if (output->item != wanted) {
      refuse_link(reader,
                  fmt::format("{} gives {}, but {} are needed", in_quotes(reference),
                              name_of(output->item), name_of(wanted)),
                  "keep the order provider, source loader, pool, unpacker, tensor generator");
      return std::nullopt;
    }
    const Port port = {stage, static_cast<size_t>(output - block.outputs.begin())};
    read_.emplace(port.stage, port.output);
    return port;
  }

  void connect_inputs(size_t stage) {
    if (!blocks_[stage]) return;
    const auto& inputs = config_.stage(static_cast<int>(stage)).input();
    StageSpec& spec = loader_.stages[stage];
    std::vector<StageItem> takes = blocks_[stage]->takes;
    if (spec.is<JoinSpec>() && !inputs.empty()) takes.resize(inputs.size(), StageItem::kPositions);
    const Field at = stage_field(stage) / "input";
    if (inputs.size() != std::ssize(takes)) {
      constexpr std::array kCounts = {"no input", "one input", "two inputs"};
      const std::array<std::string, 3> fixes = {
          "remove it",
          takes.empty() ? "" : fmt::format("name one stage that gives {}", name_of(takes.front())),
          "name the sources, and then the unpacker's prefetch_output"};
      return refuse_link(
          at, fmt::format("this stage takes {}, not {}", kCounts.at(takes.size()), inputs.size()),
          fixes.at(takes.size()));
    }
    for (int i = 0; i < inputs.size(); ++i) {
      const std::optional<Port> port = claim(inputs[i], takes[i], at[i]);
      if (!port) continue;
      (takes[i] == StageItem::kCacheRequests ? spec.cache_inputs : spec.inputs).push_back(*port);
    }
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
    if (!aliases.contains("") && !loader_.is_open) {
      refuse_link(at, "there is no output without an alias, which is the one that training reads",
                  R"(add output: "NAME" with the name of a tensor_generator stage)");
    }
  }

  bool feeds(size_t stage, size_t later) const {
    return std::ranges::count(loader_.stages_to(later), stage) > 0;
  }

  void check_cycles() {
    for (size_t stage = 0; stage < names_.size(); ++stage) {
      for (const Port input : loader_.stages[stage].inputs) {
        if (!feeds(stage, input.stage)) continue;
        return refuse_link(stage_field(stage) / "input",
                           in_quotes(names_[stage]) + " is in a cycle, so it would wait for itself",
                           "let its inputs lead back to a file_path_provider");
      }
    }
  }

  /// A cache's hits must rejoin its misses, since they travel as those do.
  void set_cache_hits_aside() {
    // For each stage, the unpackers whose cache hits it has not yet rejoined.
    std::map<size_t, std::vector<size_t>> unpackers;
    std::set<size_t> done;
    for (size_t last = 0; last < names_.size(); ++last) {
      for (const size_t stage : loader_.stages_to(last)) {
        if (!done.insert(stage).second) continue;
        StageSpec& spec = loader_.stages[stage];
        std::vector<size_t> pending;
        std::erase_if(spec.inputs, [&](Port input) {
          const StageSpec& from = loader_.stages[input.stage];
          const bool is_hits = from.is<PoolSpec>() && input.output == 1;
          if (is_hits) pending.push_back(from.cache_inputs.front().stage);
          const std::vector<size_t>& passed = unpackers[input.stage];
          pending.insert(pending.end(), passed.begin(), passed.end());
          if (!is_hits && (passed.empty() || !from.inputs.empty())) return false;
          spec.cache_inputs.push_back(input);
          return true;
        });
        std::erase_if(pending, [&](size_t unpacker) { return feeds(unpacker, stage); });
        const std::set<size_t> distinct(pending.begin(), pending.end());
        unpackers[stage].assign(distinct.begin(), distinct.end());
        if (pending.empty() || !spec.is<BatcherSpec>()) continue;
        refuse_link(
            stage_field(stage) / "input", "it gets a position cache's hits, but not its misses",
            "join the cachehit_output with the output of " + in_quotes(names_[pending.front()]));
      }
    }
  }

  void check_caches() {
    for (size_t stage = 0; stage < names_.size(); ++stage) {
      const StageSpec& spec = loader_.stages[stage];
      if (!spec.is<PoolSpec>() || spec.cache_inputs.empty()) continue;
      const size_t unpacker = spec.cache_inputs.front().stage;
      if (feeds(stage, unpacker)) continue;
      refuse_link((stage_field(stage) / "input")[1],
                  in_quotes(names_[unpacker]) + " does not unpack this pool's games",
                  "name the prefetch_output of the unpacker that does");
    }
  }

  /// A queue that drops its items needs no reader.
  void check_all_read() const {
    for (size_t stage = 0; stage < names_.size(); ++stage) {
      const std::vector<QueueSpec>& outputs = loader_.stages[stage].outputs;
      for (size_t output = 0; output < outputs.size(); ++output) {
        const QueueSpec& queue = outputs[output];
        const bool refused_as_twin = std::ranges::count(outputs, queue.name, &QueueSpec::name) > 1;
        if (refused_as_twin || read_.contains({stage, output}) ||
            queue.overflow != QueueSpec::Overflow::kBlock) {
          continue;
        }
        stage_field(stage).refuse(
            "nothing reads the output " + in_quotes(reference_to(stage, queue.name)),
            "name it as a stage's input or in data_loader.output, or remove it");
      }
    }
  }

  void check_tables(const char* field, std::string RescorerSpec::* paths) const {
    const StageSpec* first = nullptr;
    for (size_t stage = 0; stage < names_.size(); ++stage) {
      const auto* rescorer = std::get_if<RescorerSpec>(&loader_.stages[stage].kind);
      if (rescorer == nullptr || (rescorer->*paths).empty()) continue;
      if (first == nullptr) first = &loader_.stages[stage];
      if (rescorer->*paths == std::get<RescorerSpec>(first->kind).*paths) continue;
      (stage_field(stage) / "chunk_rescorer" / field)
          .refuse(fmt::format("differs from that of the stage {}, and a process can open only one "
                              "list of such tables",
                              in_quotes(first->name)),
                  "write the same list in both");
    }
  }

  const schema::DataLoaderConfig& config_;
  Field at_;
  LoaderSpec loader_;
  std::vector<std::string> names_;
  std::vector<std::optional<StageBlock>> blocks_;
  std::set<std::pair<size_t, size_t>> read_;  ///< The output ports that have a reader.
  bool whole_ = true;                         ///< Every link so far is good.
};

}  // namespace

LoaderSpec read_loader(const schema::DataLoaderConfig& config, const Field& at, bool is_open) {
  if (config.stage().empty() && config.output().empty()) return {};
  if (config.stage_size() > kMaxStages) {
    (at / "stage")
        .refuse(fmt::format("{} stages are too many", config.stage_size()),
                fmt::format("use at most {}", kMaxStages));
    return {};
  }
  return GraphReader(config, at, is_open).read();
}

}  // namespace tabiya::leela
