#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tabiya/leela/spec/loader_spec.h"
#include "tabiya/leela/spec/model_spec.h"
#include "tabiya/leela/spec/training_spec.h"

namespace tabiya::leela {

struct UploadSpec {
  int64_t training_run = 0;
  std::string url;
  double timeout_seconds = 0;  ///< The longest that a transfer may stall.
  int64_t retries = 0;
  double retry_seconds = 0;
  bool retries_until_superseded = false;  ///< Retry past `retries` until a newer net exists.
};

struct ExportSpec {
  std::vector<std::string> destinations;  ///< Templates for expand_destination().
  bool use_swa = false;
  std::optional<UploadSpec> upload;
  std::vector<std::string> swa_destinations;  ///< These get the averaged weights in any case.
  bool outputs_swa = false;                   ///< `train --output` writes the averaged weights.

  std::vector<std::string> all_destinations() const;
};

inline constexpr int64_t kMaxMatchGames = 1'000'000;

struct MetricSpec {
  enum class Source : uint8_t {
    kTrainingBatch,
    kLoaderOutput,
    kBatchFile,
    kWeights,
    kMatch,
    kPuzzles
  };
  std::string name;
  Source source = Source::kTrainingBatch;
  std::string input;  ///< The output's alias, or the file, which for a match is the opponent.
  bool use_swa = false;
  int64_t period = 1;
  bool counts_from_step_0 = false;  ///< If false, periods count from the epoch's start.
  bool after_epoch = false;
  // These two apply only to a match.
  int64_t games = 0;
  bool by_value = false;
  int64_t nodes = 1;  ///< For each move of a match or a puzzle.
  int64_t max_puzzles = 0;
};

struct ReportsSpec {
  int64_t train_steps = 1;
  int64_t test_steps = 1;
  int64_t validation_steps = 0;
  std::optional<int64_t> test_positions;
};

struct MetricsSpec {
  std::string folder;
  std::vector<MetricSpec> metrics;
  std::optional<ReportsSpec> reports;
};

/// All that a config file says, validated.
struct Config {
  std::string source;  ///< The file's name, for messages.
  std::string name;
  /// The config with its overrides applied, as canonical textproto that parses to the same config.
  std::string text;
  std::string gpu;  ///< An index, "all", or empty.
  ModelSpec model;
  TrainingSpec training;
  LoaderSpec loader;
  ExportSpec exports;
  MetricsSpec metrics;
  std::string log_file;
  /// Warnings, each with its location and fix. Every command that takes the config shows them.
  std::vector<std::string> warnings;
  /// Warnings that only the commands that train show.
  std::vector<std::string> training_warnings;
  /// Those of the warnings that forbid writing a net. Empty with export.allow_unplayable.
  std::vector<std::string> unplayable;
};

/// Flags, which win over the file.
struct ConfigOverrides {
  std::vector<std::string> assignments;  ///< Each as PATH=VALUE.
  std::optional<std::string> data_directory;
  std::optional<int64_t> batch_size;
  std::string encoding;                ///< The file's encoding, as TextDecoder takes it.
  std::optional<float> learning_rate;  ///< The schedule is scaled to this peak.
};

/// Only a command that uses just the loader can do without a model. Config::model is then empty.
enum class ModelSection : uint8_t { kRequired, kOptional };

/// These two take textproto or YAML, and throw one Error that lists every problem, each with its
/// file, line, cause and fix.
Config load_config(const std::filesystem::path& path, const ConfigOverrides& overrides = {},
                   ModelSection model_section = ModelSection::kRequired);
Config parse_config(std::string_view bytes, const std::string& source,
                    const ConfigOverrides& overrides = {},
                    ModelSection model_section = ModelSection::kRequired);

/// Parses an open loader (LoaderSpec::is_open) from a serialized DataLoaderConfig. It throws
/// std::invalid_argument if the bytes are not one, and otherwise like parse_config().
LoaderSpec parse_loader_message(const std::string& bytes, std::vector<std::string>& warnings);

/// A config's `model { ... }` section for this model.
std::string model_config_text(const ModelSpec& model);

/// Fills in a validated template's {step} and {datetime}, the latter with the local time.
std::string expand_destination(const std::string& pattern, int64_t step);
/// Whether the template contains {step} or {datetime}.
bool has_changing_name(const std::string& pattern);

}  // namespace tabiya::leela
