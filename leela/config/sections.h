#pragma once

// Converts each section of a parsed config to its spec. Internal to leela/config and presets.
//
// Each function reports every problem through `at`, the section's field, and goes on. Its result
// is good only if it refused nothing.

#include <fmt/core.h>

#include <string_view>

#include "proto/config.pb.h"
#include "tabiya/leela/config/config.h"
#include "tabiya/leela/config/diagnostics.h"

namespace tabiya::leela {

/// Parses a Config::text, which another version may have stored, as far as this one knows its
/// fields.
schema::RootConfig stored_config(const std::string& text);

/// Sets a field of a textproto or YAML config's message from PATH=VALUE. Errors give `flag` as
/// their place.
void assign(const std::string& assignment, google::protobuf::Message& root, Field at,
            const std::string& flag);
/// `at` is the whole config.
void apply_overrides(const ConfigOverrides& overrides, schema::RootConfig& root, const Field& at);

/// Validates a message that a program has made, as parse_config() does a text.
Config config_from_message(schema::RootConfig root, const std::string& source,
                           const ConfigOverrides& overrides);

/// Sets the fields of a `model` section, except those that only affect training.
void write_model(const ModelSpec& model, schema::ModelConfig& config);
ModelSpec read_model(const schema::ModelConfig& config, const Field& at);

LoaderSpec read_loader(const schema::DataLoaderConfig& config, const Field& at,
                       bool is_open = false);

/// `model` is null if it was refused. Selectors are then not compared with its parameters.
TrainingSpec read_training(const schema::TrainingConfig& config, const schema::ModelConfig& heads,
                           const ModelSpec* model, const Field& at);

/// These two take the whole config, as they refer to other sections.
ExportSpec read_exports(const schema::RootConfig& root, const Field& at);
MetricsSpec read_metrics(const schema::RootConfig& root, const Field& at);

constexpr int kMaxStages = 256;

// These return the parts of "[alias:]stage[.output]", by which a loader names an output.

inline std::string_view alias_of(std::string_view reference) {
  const size_t colon = reference.find(':');
  return reference.substr(0, colon == std::string_view::npos ? 0 : colon);
}

inline std::string_view without_alias(std::string_view reference) {
  const size_t colon = reference.find(':');
  return colon == std::string_view::npos ? reference : reference.substr(colon + 1);
}

/// These two take a reference without an alias.
inline std::string_view stage_of(std::string_view reference) {
  return reference.substr(0, reference.find('.'));
}

inline std::string_view output_of(std::string_view reference) {
  const size_t dot = reference.find('.');
  return dot == std::string_view::npos ? "" : reference.substr(dot + 1);
}

/// The paths that a selector sees, or nothing if they are not known.
using Paths = std::optional<std::vector<std::string>>;

OptimizerSpec read_optimizer(const schema::OptimizerConfig& config, const Paths& paths,
                             const Field& at);
LossSpec read_losses(const schema::LossConfig& config, const schema::ModelConfig& model,
                     const Paths& paths, const Field& at);

Selector read_selector(const schema::WeightsSelector& config, const Paths& paths, const Field& at);
/// Warns of a factor that applies to no parameter.
void check_selects_some(const Selector& selector, const Paths& paths, const std::string& name,
                        const Field& factor);

void require_not_negative(auto value, const Field& at) {
  if (value < 0) at.refuse(fmt::format("{} is negative", value), "use 0 or more");
}

inline float read_share(float value, const Field& at) {
  if (value < 0 || value > 1) at.refuse(fmt::format("{} is out of range", value), "use 0 to 1");
  return value;
}

}  // namespace tabiya::leela
