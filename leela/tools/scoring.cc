#include "tabiya/leela/tools/scoring.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "tabiya/leela/checkpoint/checkpoint.h"
#include "tabiya/leela/infer/planned_outputs.h"
#include "tabiya/leela/loader/hold_out.h"
#include "tabiya/leela/loader/scan.h"
#include "tabiya/leela/loader/selection.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/run/export.h"
#include "tabiya/leela/run/game_history.h"
#include "tabiya/leela/run/run_setup.h"
#include "tabiya/leela/run/validation_sample.h"
#include "tabiya/leela/tools/all_games.h"
#include "tabiya/leela/util/first_line.h"
#include "tabiya/leela/util/usage_error.h"

namespace tabiya::leela {
namespace {

constexpr int64_t kUsualBatchSize = 256;

struct Subject {
  Config config;  ///< For a lone net, it has only a model and its usual losses.
  Net net;
  /// The checkpoint of the config's run, without its tensors.
  std::optional<Checkpoint> run;
};

/// Good weights can be evaluated though their ledger is damaged, but no game is then held out.
Checkpoint load_ledger(const std::string& folder, int64_t step, RunListener& listener) {
  try {
    return load_checkpoint(folder, step, CheckpointParts::kLedger);
  } catch (const Error& error) {
    listener.warning(first_line(error.what()));
    return {.game_ledger = GameLedger({.sees_all_games = false}).serialize()};
  }
}

Subject subject_of(const ScoringOptions& options, RunListener& listener) {
  Subject subject;
  Config& config = subject.config;
  if (!options.config) {
    config.source = options.weights.value();
    LoadedNet loaded = load_net(config.source);
    listener.warn_of(loaded.warnings);
    subject.net = std::move(loaded.net);
    config.model = subject.net.model;
    config.loader.input_format = config.model.input_format;
    config.training.losses = default_losses(config.model);
    return subject;
  }
  config = *options.config;
  LossSpec& losses = config.training.losses;
  if (losses.heads.empty()) losses.heads = default_losses(config.model).heads;
  if (options.weights) {
    LoadedNet loaded = load_weights(*options.weights, config.model);
    listener.warn_of(loaded.warnings);
    subject.net = std::move(loaded.net);
    config.model = subject.net.model;
    subject.run = peek_latest_checkpoint(config.training.checkpoint_path);
  } else {
    subject.net = load_latest_weights(config, WeightsCopy::kTrained, listener);
    subject.run = load_ledger(config.training.checkpoint_path, subject.net.step, listener);
  }
  return subject;
}

/// The files that the weights were trained on, as far as is known.
std::optional<ProviderSpec> training_files(const ScoringOptions& options, const Config& config) {
  LoaderSpec loader = config.loader;
  const auto saved = peek_latest_checkpoint(config.training.checkpoint_path);
  if (saved && !options.weights) {
    try {
      loader = parse_config(saved->config_text, "manifest").loader;
    } catch (const Error&) {
      loader = config.loader;  // This version refuses that text, and only a label is at stake.
    }
  }
  if (loader.stages.empty()) return std::nullopt;
  return provider_of(loader, "");
}

struct Games {
  LoaderSpec loader;
  std::string alias;
  bool is_training_folder = false;  ///< The weights were trained on games from these files.
};

/// Chooses all of --data; or the config's held-out games; or else the ones that it trains on.
Games games_of(const ScoringOptions& options, const Config& config, RunListener& listener) {
  if (options.batch_file) return {.loader = {.input_format = config.model.input_format}};
  if (config.loader.stages.empty() && !options.data)
    throw UsageError("--data, --pgn or --batches is required");
  const std::optional<ProviderSpec> trained = training_files(options, config);
  const auto was_trained_on = [&](const ProviderSpec& files) {
    return trained && share_files(*trained, files);
  };
  if (const auto& folder = options.data) {
    const int64_t batch_size = options.batch_size.value_or(
        config.loader.stages.empty() ? kUsualBatchSize : config.loader.batch_size());
    return {.loader = all_games_in(*folder, batch_size, config.loader, listener),
            .is_training_folder = was_trained_on({*folder})};
  }
  const ProviderSpec& files = provider_of(config.loader, "");
  for (const auto& [alias, port] : config.loader.outputs) {
    if (options.samples || !is_kept_apart(config.loader, alias)) continue;
    Games games = {.loader = config.loader, .alias = alias};
    // A separate folder is not held out if the run was trained on it through --data.
    const ProviderSpec& own = provider_of(config.loader, alias);
    games.is_training_folder = &own != &files && was_trained_on(own);
    // The flag has set the size of the training batch only.
    if (const auto size = options.batch_size) {
      games.loader.stages[port.stage].kind = BatcherSpec{*size};
    }
    return games;
  }
  return {.loader = config.loader, .is_training_folder = was_trained_on(files)};
}

GamesLabel describe_games(const ScoringOptions& options, const Games& games,
                          const GameTally& tally) {
  if (options.batch_file) return {};
  const bool is_known = tally.games > 0 && tally.unknown == 0;
  // The ledger overrules the folder, since a held-out output skips the folder's games that were
  // trained on.
  const bool has_trained =
      tally.trained > 0 || (games.is_training_folder && !(tally.is_kept_apart && is_known));
  const std::string folder =
      " of " + options.data_name.value_or(provider_of(games.loader, games.alias).directory);
  if (has_trained) {
    return {.text = options.data ? folder + ", which holds training data" : " of training data",
            .is_training_data = true};
  }
  const std::string text =
      !tally.is_kept_apart ? folder : fmt::format(" of {} games", label_of(tally.provenance()));
  return {text, is_known, is_known ? std::optional(false) : std::nullopt};
}

/// Returns the predictor whose plan computes Precision::kAuto on a CPU, if it can.
std::optional<Predictor> predictor_for(const ScoringOptions& options, const Subject& subject,
                                       RunListener& listener) {
  if (options.precision != Precision::kAuto || options.device != Device{}) return std::nullopt;
  const Config& config = subject.config;
  const char* need = options.batch_file      ? "a batch file"
                     : options.reads_outputs ? "writing outputs or gradients"
                     : !plan_serves(config.model, config.training.losses.heads)
                         ? "a loss on a further head or on illegal moves"
                         : nullptr;
  if (need != nullptr) {
    listener.notice(fmt::format("--precision auto takes f32, since {} needs that", need));
    return std::nullopt;
  }
  return Predictor(config.model, subject.net.parameters, {.precision = Precision::kAuto});
}

}  // namespace

Scoring score_weights(const ScoringOptions& options, RunListener& listener) {
  const ReusedScans scans;
  Subject subject = subject_of(options, listener);
  Config& config = subject.config;
  const std::optional<Checkpoint>& run = subject.run;
  const Games games = games_of(options, config, listener);
  const std::unique_ptr<GameLedger> ledger = game_ledger_for_run(games.loader, run);
  if (ledger && run && !run->game_ledger.empty())
    ledger->restore(run->game_ledger, config.training.checkpoint_path);
  // The run's ledger says nothing of weights from a file.
  const Batches batches(options.batch_file, loader_for_run(games.loader, ledger.get()),
                        {.seed = options.seed, .ledger = options.weights ? nullptr : ledger.get()},
                        listener);

  if (options.precision) {
    const bool takes_f16 = options.precision == Precision::kAuto && options.device != Device{};
    config.model.compute_dtype = takes_f16 ? DType::kF16 : DType::kF32;
  }
  const std::optional<Predictor> predictor = predictor_for(options, subject, listener);
  if (options.on_start) options.on_start(config.model.compute_dtype);
  config.model.compute_dtype = effective_dtype(config.model.compute_dtype, options.device);
  Evaluator evaluator(config.model, config.training.losses, subject.net.parameters, options.device);
  if (predictor) evaluator.score_with(*predictor);
  const std::string dtype(predictor ? predictor->arithmetic()
                                    : name_of(config.model.compute_dtype));
  if (predictor && dtype != "f32") listener.notice("--precision auto takes matmuls in " + dtype);
  Scores scores;
  const auto measure = [&](const Batch& whole) {
    const Batch batch =
        whole.slice(0, std::min(whole.size(), options.max_positions - scores.positions));
    scores.merge(evaluator.score(batch));
    if (options.on_batch) options.on_batch(evaluator, config.model, batch, scores);
    return scores.positions < options.max_positions;
  };
  GameTally tally;
  if (!options.samples) tally = batches.each_position_once(games.alias, measure);
  for (int64_t left = options.samples.value_or(0); left > 0 && measure(batches.stream().next());)
    --left;
  if (scores.positions == 0) {
    throw Error("there are no positions to measure: " + why_empty(tally),
                "name a folder of games with --data");
  }
  if (const std::string caveat = caveat_of(tally); !caveat.empty()) listener.notice(caveat);
  if (!std::isfinite(scores.loss))
    listener.warning("the loss is not finite; check the data and the weights");
  return {subject.net.step, dtype, scores, describe_games(options, games, tally)};
}

}  // namespace tabiya::leela
