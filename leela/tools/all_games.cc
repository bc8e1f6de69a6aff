#include "tabiya/leela/tools/all_games.h"

#include <vector>

#include "tabiya/engine/base/error.h"

namespace tabiya::leela {
namespace {

LoaderSpec chain_of(const std::string& folder, int64_t window,
                    const std::vector<RescorerSpec>& rescorers, int64_t batch_size) {
  LoaderSpec spec;
  const auto add = [&](const char* name, const auto& kind) {
    StageSpec stage = {.name = name, .place = "--data", .kind = kind};
    if (!spec.stages.empty()) stage.inputs = {spec.outputs.at("")};
    spec.outputs[""] = {.stage = spec.stages.size()};
    spec.stages.push_back(stage);
  };
  add("files", ProviderSpec{folder});
  add("sources", SourceLoaderSpec{});
  add("pool", PoolSpec{window});
  for (const RescorerSpec& rescorer : rescorers) add("rescorer", rescorer);
  add("unpacker", UnpackerSpec{});
  add("batches", BatcherSpec{batch_size});
  return spec;
}

/// Whether the newest files can be trained on, but none of them is a game that can be replayed.
bool holds_shuffled_positions(const std::string& folder) {
  constexpr int64_t kSample = 20;
  const auto gives_a_batch = [&](const std::vector<RescorerSpec>& rescorers) {
    try {
      Loader(chain_of(folder, kSample, rescorers, 1), {.index_cache = tar_index_cache()})
          .stream("")
          .next();
      return true;
    } catch (const Error&) {
      return false;
    }
  };
  return !gives_a_batch({RescorerSpec()}) && gives_a_batch({});
}

}  // namespace

LoaderSpec all_games_in(const std::string& folder, int64_t batch_size, const LoaderSpec& like,
                        RunListener& listener) {
  constexpr int64_t kAllGames = 1'000'000'000;
  std::vector<RescorerSpec> rescorers;
  if (!like.stages.empty()) {
    const StageSpec* unpacker = like.stage_before<UnpackerSpec>("");
    for (const size_t stage : like.stages_to(unpacker - like.stages.data())) {
      const auto* rescorer = std::get_if<RescorerSpec>(&like.stages[stage].kind);
      if (rescorer != nullptr) rescorers.push_back(*rescorer);
    }
  } else if (holds_shuffled_positions(folder)) {
    listener.notice(folder + ": the newest files do not hold whole games, so none is rescored");
  } else {
    rescorers.emplace_back();
  }
  LoaderSpec spec = chain_of(folder, kAllGames, rescorers, batch_size);
  spec.input_format = like.input_format;
  return spec;
}

}  // namespace tabiya::leela
