#include "tabiya/leela/run/init.h"

#include <fmt/core.h>

#include <utility>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/checkpoint/folder.h"
#include "tabiya/leela/checkpoint/leaves.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/run/changes.h"
#include "tabiya/leela/run/game_history.h"
#include "tabiya/leela/run/resume.h"
#include "tabiya/leela/run/run_outputs.h"

namespace tabiya::leela {
namespace {

void take_fitting(NamedTensors& parameters, const NamedTensors& given, RunListener& listener) {
  for (auto& [path, tensor] : parameters) {
    const auto found = given.find(path);
    if (found != given.end() && found->second.shape() == tensor.shape()) {
      tensor = found->second;
    } else {
      listener.warning(fmt::format("{}: the net has {}, so it is not taken from there", path,
                                   found == given.end() ? "no such parameter" : "another shape"));
    }
  }
}

void take_weights(const Config& config, const InitOptions& options, TrainingState& state,
                  RunListener& listener) {
  const bool is_lenient = options.ignores_mismatch && !is_safetensors(*options.weights);
  LoadedNet loaded =
      is_lenient ? load_net(*options.weights) : load_weights(*options.weights, config.model);
  if (is_lenient) complete_for(config.model, loaded.net);
  for (const std::string& warning : training_warnings(loaded, config.model, *options.weights))
    listener.warning(warning);
  loaded.net.model.set_signed_gate(config.model.has_signed_gate());
  for (const std::string& line : model_differences(config.model, loaded.net.model, "the net")) {
    listener.warning(line);
  }
  take_fitting(state.parameters, loaded.net.parameters, listener);
  state.step = loaded.net.step;
  if (options.copies_average && !state.average.empty()) state.average = state.parameters;
}

Checkpoint first_checkpoint(const Config& config, const InitOptions& options,
                            RunListener& listener) {
  std::optional<Checkpoint> kept;
  if (options.keeps_state) {
    kept = load_latest_checkpoint(config.training.checkpoint_path, CheckpointParts::kAll, listener);
  }
  Checkpoint checkpoint = {.seed = options.seed};
  if (kept) {
    require_same_model(config, *kept);
    fit_moments(config, *kept, listener);
    checkpoint = *std::move(kept);
    checkpoint.export_pending = false;
  } else {
    checkpoint.state.parameters = options.weights || options.orbax_leaves
                                      ? initial_parameters(config.model, options.seed)
                                      : first_parameters(config, options.seed, listener);
  }
  checkpoint.config_text = config.text;
  checkpoint.optimizer = config.training.optimizer.kind();

  if (options.orbax_leaves) {
    take_orbax_leaves(config, options.orbax_leaves(), checkpoint);
    return checkpoint;
  }

  TrainingState& state = checkpoint.state;
  if (config.training.swa && state.average.empty()) state.average = state.parameters;
  if (options.weights) {
    take_weights(config, options, state, listener);
    checkpoint.health = Health::kGood;
    if (!options.keeps_state)
      checkpoint.game_ledger = inherited_game_ledger(config.training.checkpoint_path);
  }
  if (options.weights || options.step)
    state.step_in_epoch = state.optimizer_lag = state.schedule_lag = 0;
  state.step = options.step.value_or(state.step);
  if (state.step < 0) {
    throw Error(fmt::format("a run cannot start at step {}", state.step), "give 0 or more");
  }
  if (const std::optional<SwaSpec>& swa = config.training.swa) {
    if (swa->counts_from_step_0 && options.weights && options.copies_average)
      state.average_count = swa->num_averages > 0 ? 1 : 0;
    if (options.average_count) state.average_count = static_cast<double>(*options.average_count);
  } else if (options.average_count > 0 || !options.copies_average) {
    listener.warning("the flags for the averaged weights have no effect without training.swa");
  }
  return checkpoint;
}

}  // namespace

InitResult init_run(const Config& config, const InitOptions& options, RunListener& listener) {
  const std::filesystem::path folder = config.training.checkpoint_path;
  const auto holds_a_run = [&] {
    const FolderSurvey survey = survey_folder(folder);
    refuse_other_program(folder, survey);
    if (survey.steps.empty() || options.overwrite) return !survey.steps.empty();
    throw Error(
        fmt::format("{}: holds a run already, at step {}", folder.string(), survey.steps.back()),
        "resume it with `tabiya train`, or pass --overwrite to move it to trash/ there");
  };
  holds_a_run();
  // Bad weights, and outputs that are another run's, are refused before the folder is touched.
  const Checkpoint checkpoint = first_checkpoint(config, options, listener);
  InitResult result = {checkpoint.state.step, folder / std::to_string(checkpoint.state.step)};
  RunOutputs(config, options.other_nets).claim_all(result.step);
  if (options.is_dry_run) return result;

  CheckpointWriter writer(folder);
  RunOutputs outputs(config, options.other_nets);
  if (holds_a_run()) {
    const std::vector<std::filesystem::path> nets = outputs.own_nets();
    const std::filesystem::path trash = writer.replace(checkpoint, 0);
    outputs.start_over(nets, trash / "nets",
                       {options.weights.value_or(""), config.training.initial_weights});
    listener.notice("moved the old run to " + trash.string());
  } else {
    writer.save(checkpoint);
    outputs.note_checkpoint();
  }
  listener.checkpoint(result.step, result.folder);
  return result;
}

}  // namespace tabiya::leela
