#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace tabiya::leela {

struct ProviderSpec {
  std::string directory;
};
struct SourceLoaderSpec {};
struct SplitterSpec {
  std::vector<uint64_t> weights;  ///< One for each output; their sum is positive.
};
struct PoolSpec {
  int64_t window = 0;  ///< In games.
};
struct RescorerSpec {
  float short_term_decay = 0;
};
struct UnpackerSpec {
  float rate = 1;  ///< In (0, 1].
};
struct SamplerSpec {
  int64_t reservoir = 0;  ///< In positions: the size per thread times the threads.
};
struct BatcherSpec {
  int64_t batch_size = 0;
};

/// One output of one stage, by their indices.
struct Port {
  size_t stage = 0;
  size_t output = 0;
};

struct StageSpec {
  std::string name;
  std::string place;  ///< File, line and column, for messages.
  std::vector<Port> inputs;
  std::variant<ProviderSpec, SourceLoaderSpec, SplitterSpec, PoolSpec, RescorerSpec, UnpackerSpec,
               SamplerSpec, BatcherSpec>
      kind;
};

/// A validated graph: each input has the kind of item that its stage takes, and each output has one
/// reader. It has no stages if the config has no loader.
struct LoaderSpec {
  std::vector<StageSpec> stages;
  /// Streams of batches by alias. If there are stages, training reads "".
  std::map<std::string, Port> outputs;

  /// Of the training stream. Throws an Error if there is none.
  int64_t batch_size() const;

  /// The nearest stage of that kind on the way to an output, or null.
  template <class Kind>
  const StageSpec* stage_before(const std::string& alias) const {
    const StageSpec* stage = &stages[outputs.at(alias).stage];
    while (!std::holds_alternative<Kind>(stage->kind)) {
      if (stage->inputs.empty()) return nullptr;
      stage = &stages[stage->inputs.front().stage];
    }
    return stage;
  }
};

}  // namespace tabiya::leela
