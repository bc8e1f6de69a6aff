#include "tabiya/leela/run/resume.h"

#include <fmt/core.h>

#include <utility>

#include "tabiya/leela/model/board_init.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/run/changes.h"
#include "tabiya/leela/run/run_outputs.h"
#include "tabiya/leela/util/command_text.h"

namespace tabiya::leela {
namespace {

/// From this step on, Adam's bias correction no longer makes up for moments that start at 0.
constexpr int64_t kLargeStep = 100;

void take_up_changes(const Config& config, Checkpoint& saved, RunListener& listener) {
  std::string changes;
  for (const std::string& line : config_changes(saved.config_text, config.text))
    changes += "\n    " + line;
  // A surplus or deficit of games means nothing under another chunks_per_network.
  if (changes_games_per_epoch(config, saved)) saved.extra_games_wanted = 0;
  if (!changes.empty()) listener.notice("the config has changed:" + changes);
  fit_moments(config, saved, listener);
}

}  // namespace

NamedTensors random_parameters(const Config& config, uint64_t seed) {
  return config.training.board_aware_init ? board_aware_parameters(config.model, seed)
                                          : initial_parameters(config.model, seed);
}

NamedTensors first_parameters(const Config& config, uint64_t seed, RunListener& listener) {
  const std::string& file = config.training.initial_weights;
  if (file.empty()) return random_parameters(config, seed);
  LoadedNet loaded = load_weights(file, config.model);
  for (const std::string& warning : training_warnings(loaded, config.model, file))
    listener.warning(warning);
  listener.notice("the first weights are those of " + short_path(file));
  return std::move(loaded.net.parameters);
}

ResumeState begin_run(const Config& config, const RunOptions& options, CheckpointWriter& writer,
                      RunOutputs& outputs, RunListener& listener) {
  const std::string& folder = config.training.checkpoint_path;
  std::optional<Checkpoint> saved =
      options.from_step ? writer.load(*options.from_step) : writer.load_latest(listener);
  const int64_t step = saved ? saved->state.step : 0;
  outputs.claim_nets(step);
  outputs.lock_nets();
  if (!saved) {
    listener.notice("starting a new run in " + short_path(folder));
    return {{.state = {.parameters = first_parameters(config, options.seed, listener)},
             .seed = options.seed}};
  }

  require_same_model(config, *saved);
  const bool goes_back = writer.steps().back() != step;
  if (goes_back) {
    listener.notice(fmt::format("moved the checkpoints after step {} to {}", step,
                                writer.move_to_trash(step + 1).string()));
  }
  listener.notice(fmt::format("resuming the run in {} at step {}", short_path(folder), step));
  take_up_changes(config, *saved, listener);
  if (options.seed != saved->seed) {
    listener.notice(fmt::format("the run keeps the seed that it began with, {}", saved->seed));
  }
  return {*std::move(saved), /*is_resumed=*/true, goes_back};
}

void fit_moments(const Config& config, Checkpoint& saved, RunListener& listener) {
  TrainingState& state = saved.state;
  const OptimizerSpec& optimizer = config.training.optimizer;
  if (saved.optimizer != optimizer.kind() && !state.slots.empty()) {
    listener.notice(fmt::format("the optimizer changed from {} to {}, so its moments start at 0",
                                saved.optimizer, optimizer.kind()));
    state.slots.clear();
  }
  if (std::holds_alternative<NAdam>(optimizer.rule) && !state.slots.contains("second_moment") &&
      state.step - state.optimizer_lag >= kLargeStep) {
    listener.warning(fmt::format(
        "the weights are at step {} but the optimizer's moments are fresh, so the first updates "
        "will be too large\n  fix: warm the learning rate up with an lr_schedule whose "
        "starting_step is {}",
        state.step, state.step - state.schedule_lag));
  }
}

}  // namespace tabiya::leela
