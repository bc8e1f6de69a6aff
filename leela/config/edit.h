#pragma once

// Changes to a config's text, which must parse. All but the last keep its comments and layout.

#include <optional>
#include <string>

namespace tabiya::leela {

struct ModelSpec;

/// Whether a config's strings may hold this: UTF-8 without control characters.
bool config_can_hold(const std::string& value);
/// Quotes such a value as a textproto string literal.
std::string config_literal(const std::string& value);

/// Returns the fields of a config's model section, without the enclosing `model {` and `}`.
std::string model_fields_text(const ModelSpec& model);

/// Escapes a path for use in an export destination's template.
std::string as_template(const std::string& path);

/// Returns the text with `rule` on a new line after the last lr_schedule, or nothing if the text
/// has no lr_schedule.
std::optional<std::string> with_last_rule(const std::string& text, const std::string& rule);

/// Returns the text with `fields` before the data_loader's first output, which it must have.
std::string with_loader_fields(std::string text, const std::string& fields);

struct DirectoryEdit {
  std::string text;
  std::string previous;  ///< Empty if the stage had no directory.
};
/// Sets the directory of the stage of that name. Nothing if no file_path_provider has the name.
std::optional<DirectoryEdit> with_directory(const std::string& text, const std::string& stage,
                                            const std::string& directory);

/// Returns a Config::text with each relative path resolved against the working directory.
std::string with_absolute_paths(const std::string& text);

}  // namespace tabiya::leela
