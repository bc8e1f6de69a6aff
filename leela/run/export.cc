#include "tabiya/leela/run/export.h"

#include <fmt/core.h>

#include <utility>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/checkpoint/checkpoint.h"
#include "tabiya/leela/checkpoint/folder.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/run/changes.h"
#include "tabiya/leela/run/destinations.h"
#include "tabiya/leela/run/run_outputs.h"
#include "tabiya/leela/util/gzip.h"
#include "tabiya/leela/util/shell.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

bool holds_later_step(const fs::path& file, const Config& config, int64_t step) {
  if (is_safetensors(file)) {
    // Such a file has no step, so it is compared with the checkpoint by their times.
    const fs::path checkpoint = fs::path(config.training.checkpoint_path) / std::to_string(step);
    std::error_code ignored;
    return fs::last_write_time(file, ignored) > fs::last_write_time(checkpoint, ignored);
  }
  try {
    return load_net(file).net.step > step;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Net load_latest_weights(const Config& config, WeightsCopy copy, RunListener& listener) {
  const std::string& folder = config.training.checkpoint_path;
  const bool averaged = copy == WeightsCopy::kAverage;
  if (averaged && !config.training.swa) {
    throw Error(config.source + ": there are no averaged weights without training.swa",
                "train with that set, or use the plain weights");
  }
  std::optional<Checkpoint> latest = load_latest_checkpoint(
      folder, averaged ? CheckpointParts::kAverage : CheckpointParts::kParameters, listener);
  if (!latest) {
    throw Error(fmt::format("{}: there is no checkpoint in \"{}\"", config.source, folder),
                "check training.checkpoint.path, or make one with `tabiya train` or `tabiya init`");
  }
  TrainingState& state = latest->state;
  if (averaged && (state.average.empty() || state.average_count == 0)) {
    throw Error(
        fmt::format("{}: the checkpoint at step {} has no averaged weights", folder, state.step),
        "train for training.swa.period_steps with num_averages above 0, or use the plain weights");
  }
  require_same_model(config, *latest);
  return {.model = config.model,
          .parameters = std::move(averaged ? state.average : state.parameters),
          .step = state.step};
}

void require_checkpoint(const Config& config) {
  const std::string& folder = config.training.checkpoint_path;
  const FolderSurvey survey = survey_folder(folder);
  if (!survey.steps.empty()) return;
  refuse_other_program(folder, survey);
  throw Error(
      fmt::format("{}: there is no checkpoint in \"{}\"", config.source, folder),
      "check training.checkpoint.path and that its disk is mounted; for a new run, make one "
      "with `tabiya init --config " +
          shell_word(config.source) + "`");
}

void Export::spare_newer_nets(const Config& config, RunListener& listener) {
  const auto is_newer = [&](const std::string& pattern) {
    const fs::path file = destination_of(pattern, net.model, net.step);
    if (has_changing_name(pattern) || !holds_later_step(file, config, net.step)) return false;
    listener.notice(fmt::format("{} stays, since it is newer than the pending export of step {}",
                                file.string(), net.step));
    return true;
  };
  std::erase_if(destinations, is_newer);
  std::erase_if(average_destinations, is_newer);
}

void Export::write(RunOutputs& outputs, RunListener& listener) {
  std::string failures;
  // `zipped` is made once: a large net takes seconds.
  const auto write_to = [&](const fs::path& file, const Net& weights, std::string& zipped) {
    const auto save = [&](const fs::path& path) {
      if (is_safetensors(path) || weights_kind(path) == WeightsKind::kNet)
        return save_weights(path, weights);
      if (zipped.empty()) zipped = gzip(encode_net(weights));
      write_file(path, zipped);
    };
    try {
      // The copy lies in the run's own folder.
      file == copy ? save(file) : outputs.write_net(file, save);
      return true;
    } catch (const Error& error) {
      failures += (failures.empty() ? "" : "\n") + std::string(error.what());
      return false;
    }
  };
  const auto write_all = [&](std::vector<std::string>& patterns, const Net& weights) {
    std::string zipped;
    std::erase_if(patterns, [&](const std::string& pattern) {
      const fs::path file = destination_of(pattern, net.model, net.step);
      if (!write_to(file, weights, zipped)) return false;
      listener.exported(net.step, file);
      return true;
    });
    return zipped;
  };
  std::string zipped = write_all(destinations, net);
  if (!copy.empty() && write_to(copy, net, zipped)) copy.clear();
  Net averaged = net;
  averaged.parameters = average;
  write_all(average_destinations, averaged);
  if (!failures.empty()) throw Error(failures);
}

}  // namespace tabiya::leela
