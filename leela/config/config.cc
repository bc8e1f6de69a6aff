#include "tabiya/leela/config/config.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/config/sections.h"
#include "tabiya/leela/config/text_format.h"
#include "tabiya/leela/config/yaml/translation.h"
#include "tabiya/leela/records/input_format.h"
#include "tabiya/leela/util/text.h"

namespace tabiya::leela {
namespace {

constexpr int64_t kMaxBytes = 1 << 20;

/// Recognizes YAML by the file's name, or else by a line that no textproto can have.
bool is_yaml(std::string_view text, const std::string& source) {
  if (source.ends_with(".yaml") || source.ends_with(".yml")) return true;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    if (line.starts_with("%YAML") || line.starts_with("---") || line.starts_with("dataset:"))
      return true;
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return false;
}

std::string read_gpu(const schema::RootConfig& root, const Field& at) {
  const std::string& gpu = root.gpu();
  const bool is_index =
      !gpu.empty() && gpu.size() <= 3 && gpu.find_first_not_of("0123456789") == std::string::npos;
  if (root.has_gpu() && !is_index && gpu != "all")
    at.refuse(in_quotes(gpu) + " names no GPU", "use an index such as 0, or all");
  return gpu;
}

void check_rescored_targets(const Config& config, const Field& at) {
  if (config.loader.stages.empty() || config.loader.stage_before<RescorerSpec>("") != nullptr) {
    return;
  }
  const auto check = [&](const char* cause, const auto& reads_it) {
    if (std::ranges::none_of(config.training.losses.heads, reads_it)) return;
    (at / "data_loader")
        .warn_training(cause, "add a chunk_rescorer stage, unless the games are V7");
  };
  check("a loss has value_type ST, which is 0 in V6 games that are not rescored",
        [](const HeadLossSpec& loss) {
          return loss.value_type == ValueType::kShortTerm ||
                 (loss.optimistic && loss.optimistic->value_type == ValueType::kShortTerm);
        });
  check("a loss has opponent_reply, which V6 games that are not rescored lack",
        [](const HeadLossSpec& loss) { return loss.opponent_reply; });
}

/// Adapts the loader to the model and the teacher for which it makes batches.
void fit_loader(Config& config, const Field& at) {
  LoaderSpec& loader = config.loader;
  loader.input_format = config.model.input_format;
  if (config.training.teacher) loader.teacher = config.training.teacher->net;
  for (size_t i = 0; i < loader.stages.size(); ++i) {
    auto* rescorer = std::get_if<RescorerSpec>(&loader.stages[i].kind);
    // A rescorer that knows of a canonical format adds the policy offset only to the moves that the
    // conversion keeps.
    if (rescorer != nullptr && rescorer->policy_offset > 0 && !rescorer->input_format &&
        InputFormat{loader.input_format}.is_canonical()) {
      rescorer->input_format = loader.input_format;
    }
    if (rescorer == nullptr ||
        rescorer->input_format.value_or(loader.input_format) == loader.input_format)
      continue;
    ((at / "data_loader.stage")[static_cast<int64_t>(i)] / "chunk_rescorer.new_input_format")
        .refuse(fmt::format("batches and models have model.input_format, which is {}, not {}",
                            loader.input_format, static_cast<int32_t>(*rescorer->input_format)),
                "remove it, since games of every format are converted to the model's, or set "
                "model.input_format too");
  }
}

void check_splits(const Config& config, const Field& at) {
  const int64_t multiple = config.model.batch_multiple();
  if (config.loader.stages.empty() || config.loader.batch_size() % multiple == 0) return;
  const bool splits_fit = config.loader.batch_size() % config.model.tower()->num_batch_splits == 0;
  (at / "model.residual_tower" / (splits_fit ? "virtual_batch_size" : "num_batch_splits"))
      .refuse(fmt::format("does not divide {}the batch of {}", splits_fit ? "each split of " : "",
                          config.loader.batch_size()),
              fmt::format("change it, or use a batch size that is a multiple of {}", multiple));
}

Config read_root(schema::RootConfig& root, const std::string& source,
                 const ConfigOverrides& overrides, ModelSection model_section,
                 Diagnostics& diagnostics) {
  const Field at(diagnostics);
  apply_overrides(overrides, root, at);
  check_values(root, at);

  Config config;
  config.source = source;
  config.name = root.name();
  config.gpu = read_gpu(root, at / "gpu");
  config.log_file = root.log_filename();
  (at / "log_filename").check_path(config.log_file);
  if (root.has_data_loader()) config.loader = read_loader(root.data_loader(), at / "data_loader");
  if (root.has_model()) {
    config.model = read_model(root.model(), at / "model");
  } else if (model_section == ModelSection::kRequired) {
    (at / "model").refuse("is missing", "add the section, as in configs/tiny.textproto");
  }
  if (root.has_training()) {
    const ModelSpec* model =
        root.has_model() && diagnostics.error_count() == 0 ? &config.model : nullptr;
    config.training = read_training(root.training(), root.model(), model, at / "training");
  } else {
    (at / "training")
        .warn_training("is missing, so there is no loss to train on",
                       "add the section, as in configs/tiny.textproto");
  }
  fit_loader(config, at);
  config.metrics = read_metrics(root, at / "metrics");
  config.exports = read_exports(root, at / "export");
  if (diagnostics.error_count() == 0) check_splits(config, at);
  diagnostics.throw_if_refused();

  check_rescored_targets(config, at);
  config.text = canonical_text(root);
  return config;
}

Config with_warnings(Config config, const schema::RootConfig& root, Diagnostics& diagnostics) {
  config.warnings = std::move(diagnostics.warnings);
  config.training_warnings = std::move(diagnostics.training_warnings);
  if (!root.export_().allow_unplayable()) config.unplayable = std::move(diagnostics.unplayable);
  return config;
}

}  // namespace

Config load_config(const std::filesystem::path& path, const ConfigOverrides& overrides,
                   ModelSection model_section) {
  return parse_config(read_file(path, kMaxBytes), path.string(), overrides, model_section);
}

Config parse_config(std::string_view bytes, const std::string& source,
                    const ConfigOverrides& overrides, ModelSection model_section) {
  if (std::ssize(bytes) > kMaxBytes) {
    throw Error(source + ": a config may have at most 1 MiB", "check that this is the config");
  }
  TextDecoder decoder(overrides.encoding);
  const std::string_view text = decoder.decode(bytes, /*is_last=*/true);
  Diagnostics diagnostics(source);
  const Field at(diagnostics);
  schema::RootConfig root;
  ConfigOverrides left = overrides;
  if (is_yaml(text, source)) {
    left = translate_yaml(text, source, overrides, root, diagnostics);
  } else {
    parse_file_text(text, root, diagnostics);
  }
  diagnostics.throw_if_refused();
  Config config = read_root(root, source, left, model_section, diagnostics);
  // A misread comment does no harm, so only a value that is not ASCII deserves the warning.
  if (const auto doubt = decoder.doubt();
      doubt && std::ranges::any_of(config.text, [](unsigned char byte) { return byte > 0x7F; }))
    at.warn(doubt->cause, doubt->fix);
  return with_warnings(std::move(config), root, diagnostics);
}

Config config_from_message(schema::RootConfig root, const std::string& source,
                           const ConfigOverrides& overrides) {
  Diagnostics diagnostics(source);
  return with_warnings(read_root(root, source, overrides, ModelSection::kRequired, diagnostics),
                       root, diagnostics);
}

schema::RootConfig stored_config(const std::string& text) {
  schema::RootConfig root;
  Diagnostics unused("");
  parse_file_text(text, root, unused);
  return root;
}

LoaderSpec parse_loader_message(const std::string& bytes, std::vector<std::string>& warnings) {
  schema::DataLoaderConfig message;
  if (!message.ParseFromString(bytes)) {
    throw std::invalid_argument("the bytes are not a DataLoaderConfig in protobuf's wire format");
  }
  const size_t size = message.ByteSizeLong();
  message.DiscardUnknownFields();
  if (message.ByteSizeLong() != size) {
    throw std::invalid_argument(
        "the message has fields that a DataLoaderConfig lacks; of a RootConfig, pass data_loader");
  }
  Diagnostics diagnostics("DataLoaderConfig");
  const Field at(diagnostics);
  check_values(message, at);
  LoaderSpec spec = read_loader(message, at, /*is_open=*/true);
  diagnostics.throw_if_refused();
  warnings = std::move(diagnostics.warnings);
  return spec;
}

}  // namespace tabiya::leela
