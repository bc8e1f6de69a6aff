#include "tabiya/leela/run/init.h"

#include <fmt/core.h>

#include <utility>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/run/checkpoint.h"

namespace tabiya::leela {
namespace {

TrainingState first_state(const Config& config, const InitOptions& options, RunListener& listener) {
  TrainingState state;
  if (options.weights) {
    LoadedNet loaded = load_weights(*options.weights, config.model);
    for (const std::string& warning : loaded.warnings) listener.warning(warning);
    state.parameters = std::move(loaded.net.parameters);
    state.step = loaded.net.step;
  } else {
    state.parameters = initial_parameters(config.model, options.seed);
  }
  state.step = options.step.value_or(state.step);
  if (state.step < 0) {
    throw Error(fmt::format("a run cannot start at step {}", state.step), "give 0 or more");
  }
  if (config.training.swa) state.average = state.parameters;
  return state;
}

}  // namespace

InitResult init_run(const Config& config, const InitOptions& options, RunListener& listener) {
  // Bad weights are refused before the folder is touched.
  const Checkpoint checkpoint = {.state = first_state(config, options, listener),
                                 .config_text = config.text,
                                 .seed = options.seed,
                                 .optimizer = optimizer_kind(config.training.optimizer)};

  CheckpointWriter writer(config.training.checkpoint_path);
  if (const std::vector<int64_t> steps = writer.steps(); !steps.empty()) {
    if (!options.overwrite) {
      throw Error(fmt::format("{}: holds a run already, at step {}",
                              config.training.checkpoint_path, steps.back()),
                  "resume it with `tabiya train`, or pass --overwrite to move it to trash/ there");
    }
    listener.notice("moved the old run to " + writer.move_to_trash().string());
  }
  InitResult result = {.step = checkpoint.state.step, .folder = writer.save(checkpoint)};
  listener.checkpoint(result.step, result.folder);
  return result;
}

}  // namespace tabiya::leela
