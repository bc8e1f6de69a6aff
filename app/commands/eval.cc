#include <fmt/core.h>

#include <cmath>
#include <filesystem>
#include <utility>

#include "tabiya/app/cli/terminal.h"
#include "tabiya/app/training/batches.h"
#include "tabiya/app/training/progress.h"
#include "tabiya/app/training/settings.h"
#include "tabiya/engine/io/safetensors.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/run/checkpoint.h"
#include "tabiya/leela/run/export.h"
#include "tabiya/leela/train/evaluator.h"

namespace tabiya::app {
namespace {

struct Subject {
  leela::Config config;  ///< For --net, only a model and its usual losses.
  leela::Net net;
};

Subject subject_of(const Arguments& arguments) {
  Subject subject;
  leela::Config& config = subject.config;
  if (arguments.has("--net")) {
    subject.net = read_net(arguments);
    config.source = *arguments.text("--net");
    config.model = subject.net.model;
    config.training.losses = leela::default_losses(config.model);
    return subject;
  }
  config = read_config(arguments);
  leela::LossSpec& losses = config.training.losses;
  if (losses.heads.empty()) losses.heads = leela::default_losses(config.model).heads;
  if (const auto weights = arguments.text("--weights")) {
    leela::LoadedNet loaded = leela::load_weights(*weights, config.model);
    warn(loaded.warnings);
    subject.net = std::move(loaded.net);
  } else {
    LogListener listener;
    subject.net = leela::load_latest_weights(config, leela::WeightsCopy::kTrained, listener);
  }
  return subject;
}

/// Inputs are safetensors files too, so a slip could replace one.
void check_destination(const Arguments& arguments, const std::string& flag) {
  const auto file = arguments.text(flag);
  if (!file) return;
  if (!file->ends_with(".safetensors")) {
    throw UsageError(fmt::format("{}: {} does not end in .safetensors", flag, *file));
  }
  leela::refuse_checkpoint_part(*file);
  const auto resolved = [](const std::string& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path));
  };
  for (const char* other : {"--batches", "--weights", "--output"}) {
    if (other != flag && arguments.has(other) &&
        resolved(*arguments.text(other)) == resolved(*file)) {
      throw UsageError(fmt::format("{} would replace the file of {}, {}", flag, other, *file),
                       "choose another name");
    }
  }
}

std::string table_of(const leela::Scores& scores) {
  std::string text = fmt::format("Means over {} positions\n{:<32}{:>10}{:>10}\n", scores.positions,
                                 "term", "loss", "accuracy");
  for (const auto& [key, loss] : scores.terms) {
    text += fmt::format("{:<32}{:>10.4f}", key, loss);
    if (scores.accuracies.contains(key)) {
      text += fmt::format("{:>9.1f}%", 100 * scores.accuracies.at(key));
    }
    text += '\n';
  }
  return text + fmt::format("{:<32}{:>10.4f}\n", "weighted sum", scores.loss);
}

Report evaluate(const Arguments& arguments) {
  require_config_or_net(arguments);
  arguments.refuse_without("--config", {"--weights"});
  check_destination(arguments, "--output");
  check_destination(arguments, "--gradients");
  const Settings settings = apply_settings(arguments);
  auto [config, net] = subject_of(arguments);
  const Batches batches = open_batches(arguments, config, settings);

  config.model.compute_dtype = announce_compute(config.model.compute_dtype);
  const leela::Evaluator evaluator(config.model, config.training.losses, net.parameters);
  const leela::Batch first = batches.source->next();
  if (const auto file = arguments.text("--output")) {
    NamedTensors outputs = evaluator.outputs(first);
    if (arguments.has("--net")) {
      std::erase_if(outputs, [](const auto& entry) { return entry.first.starts_with("loss/"); });
    }
    save_safetensors(*file, outputs);
  }
  if (const auto file = arguments.text("--gradients")) {
    save_safetensors(*file, evaluator.gradients(first));
  }

  leela::Scores scores = evaluator.score(first);
  for (int64_t i = 1; i < batches.count_to_evaluate; ++i) {
    scores.merge(evaluator.score(batches.source->next()));
  }
  if (!std::isfinite(scores.loss)) {
    warn("the loss is not finite; check the batches and the weights");
  }
  return {.text = table_of(scores),
          .json = {{"step", net.step},
                   {"positions", scores.positions},
                   {"dtype", std::string(name_of(config.model.compute_dtype))},
                   {"loss", scores.loss},
                   {"unweighted_losses", scores.terms},
                   {"accuracies", scores.accuracies}}};
}

}  // namespace

Command eval_command() {
  return {
      .name = "eval",
      .summary = "Measure the losses and accuracies of a net or of a run's latest checkpoint",
      .example = "tabiya eval --net net.pb.gz --batches batches.safetensors",
      .flags = config_flags() +
               Flags{{"--net", "NET", "A net, in place of --config"},
                     {"--weights", "FILE", "With --config: these weights, not the checkpoint's"},
                     {"--batches", "FILE", "The batches to measure on"},
                     {"--output", "FILE", "Write the first batch's outputs as a .safetensors"},
                     {"--gradients", "FILE", "Write the first batch's gradients likewise"}},
      .run = evaluate,
  };
}

}  // namespace tabiya::app
