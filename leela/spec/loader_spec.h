#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tabiya/leela/records/weights.h"
#include "tabiya/leela/spec/rescore_options.h"

namespace tabiya::leela {

/// The aliases of a preset's outputs for validation. Metrics are reported on the first, and a
/// fine-tune chooses its best net on the second.
inline constexpr const char* kHeldOutAlias = "held_out";
inline constexpr const char* kSelectionAlias = "selection";

/// Selects a fixed set of games at the start, instead of all that a folder has or receives later.
struct FileSelection {
  enum class Order : uint8_t { kNatural, kTime, kName, kNumber };

  /// Each matches the start of a path within the folder. If empty, all files match.
  std::vector<std::string> globs;
  Order order = Order::kNatural;
  int64_t newest_games = 0;  ///< 0 for all.
  bool allows_fewer = false;
  std::string place;  ///< For messages.
};
struct ProviderSpec {
  std::string directory;
  double rescan_seconds = 60;
  bool inotify = true;
  std::optional<FileSelection> selection;
};
struct SourceLoaderSpec {};
struct SplitterSpec {
  std::vector<uint64_t> weights;  ///< One for each output; their sum is positive.
  bool by_content = false;  ///< Games are split by their moves, and not by their files' names.
};
/// A game is accepted with the chance (its weight / the greatest weight)^gamma.
struct HanseSpec {
  double gamma = 1;
  PositionWeights weights;
};
struct PoolSpec {
  int64_t window = 0;  ///< In games.
  std::optional<HanseSpec> hanse;
  /// The position cache's size. With a cache, the second output carries its hits.
  std::optional<int64_t> cache_size;
};
struct ExtractorSpec {};
using RescorerSpec = RescoreOptions;
struct UnpackerSpec {
  float rate = 1;     ///< The sampling rate, in (0, 1].
  int64_t count = 0;  ///< If positive, it replaces the rate.
  /// Positions offered to the pool's cache. With it, the second output is the offers.
  std::optional<int64_t> prefetch;
  PositionWeights weights;  ///< These weights apply when `count` is used.
  /// When `rate` is used, this gives the chance that a position with a policy_kld is kept.
  std::optional<PositionWeights> focus;
  bool uses_old_ply_counts = false;
};
struct SamplerSpec {
  int64_t reservoir = 0;  ///< In positions: the size per thread times the threads.
};
struct JoinSpec {};
struct BatcherSpec {
  int64_t batch_size = 0;
  bool mirrors = false;
};

struct QueueSpec {
  enum class Overflow : uint8_t { kBlock, kDropNew, kKeepNewest };

  std::string name;
  int64_t capacity = 4;
  Overflow overflow = Overflow::kBlock;
};

/// One output of one stage, by their indices.
struct Port {
  size_t stage = 0;
  size_t output = 0;

  bool operator==(const Port&) const = default;
};

struct StageSpec {
  std::string name;
  std::string place;  ///< File, line and column, for messages.
  std::string text;   ///< The text of its type's block.
  std::vector<Port> inputs;
  /// Inputs that carry only the position cache's offers or hits. Nothing flows there, since a hit
  /// follows the same path as a miss.
  std::vector<Port> cache_inputs;
  std::vector<QueueSpec> outputs = {QueueSpec{}};
  std::variant<ProviderSpec, SourceLoaderSpec, SplitterSpec, PoolSpec, ExtractorSpec, RescorerSpec,
               UnpackerSpec, SamplerSpec, JoinSpec, BatcherSpec>
      kind;

  template <class... Kinds>
  bool is() const {
    return (std::holds_alternative<Kinds>(kind) || ...);
  }
};

/// A validated graph: each input has the kind of item that its stage takes, and `inputs` form no
/// cycle. It has no stages if the config has no loader.
struct LoaderSpec {
  std::vector<StageSpec> stages;
  /// Streams of batches by alias. If there are stages, training reads "".
  std::map<std::string, Port> outputs;
  uint32_t input_format = 1;  ///< The batches' format, to which games are converted.
  /// The teacher's net file. If its input format differs, batches have twins in that format.
  std::string teacher;

  /// In an open loader, stages that lead to no output are created anyway, and there need be no
  /// training output.
  bool is_open = false;

  /// This loader reads only this rank's share of the training games.
  int rank = 0;
  int ranks = 1;

  /// Throws an Error if there is no such output.
  int64_t batch_size(const std::string& alias = "") const;

  /// That stage and all that feed it, each once and after its inputs.
  std::vector<size_t> stages_to(size_t stage) const;
  /// The stages that compete for an output's items.
  std::vector<size_t> readers_of(Port port) const;

  /// The stages of those kinds on the way to an output.
  template <class... Kinds>
  std::vector<const StageSpec*> stages_before(const std::string& alias) const {
    std::vector<const StageSpec*> found;
    for (const size_t stage : stages_to(outputs.at(alias).stage)) {
      if (stages[stage].is<Kinds...>()) found.push_back(&stages[stage]);
    }
    return found;
  }
  /// The first of them, or null.
  template <class Kind>
  const StageSpec* stage_before(const std::string& alias) const {
    const std::vector<const StageSpec*> found = stages_before<Kind>(alias);
    return found.empty() ? nullptr : found.front();
  }
};

}  // namespace tabiya::leela
