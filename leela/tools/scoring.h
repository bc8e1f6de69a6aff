#pragma once

#include <functional>
#include <optional>
#include <string>

#include "tabiya/leela/config/config.h"
#include "tabiya/leela/infer/predictor.h"
#include "tabiya/leela/train/evaluator.h"
#include "tabiya/leela/train/listener.h"

namespace tabiya::leela {

struct ScoringOptions {
  /// Without a config, `weights` is a net, which is scored with its usual losses.
  std::optional<Config> config;
  std::optional<std::string> weights;  ///< If it is absent, the latest checkpoint is scored.
  /// With neither of these two, the config's held-out games are taken, or else its training games.
  std::optional<std::string> data;
  std::optional<std::string> data_name;  ///< What the label calls `data`, if not by its path.
  std::optional<std::string> batch_file;
  std::optional<int64_t> batch_size;
  /// Draws so many batches as training would, instead of taking each position once.
  std::optional<int64_t> samples;
  int64_t max_positions = INT64_MAX;
  uint64_t seed = 42;
  Device device;
  /// If it is absent, the model's compute_dtype is taken.
  std::optional<Precision> precision;
  bool reads_outputs = false;  ///< `on_batch` asks the evaluator for outputs or gradients.
  /// It is called once all is loaded, with the type that the model asks for.
  std::function<void(DType)> on_start;
  /// It is called after each batch, with the scores that include that batch.
  std::function<void(const Evaluator&, const ModelSpec&, const Batch&, const Scores&)> on_batch;
};

/// How the evaluated games are described to the user.
struct GamesLabel {
  std::string text;  ///< It follows "Means over N positions".
  bool is_held_out = false;
  std::optional<bool> is_training_data;  ///< Nothing if that is not known.
};

struct Scoring {
  int64_t step = 0;
  std::string dtype;  ///< The narrowest type that was multiplied.
  Scores scores;
  GamesLabel games;
};

/// Measures the mean losses and accuracies. It is an Error if there is no position.
Scoring score_weights(const ScoringOptions& options, RunListener& listener);

}  // namespace tabiya::leela
