#pragma once

// Small changes to a config's text that leave its comments and layout alone. The text must parse.

#include <optional>
#include <string>

namespace tabiya::leela {

/// Whether a config's strings may hold this: UTF-8 without control characters.
bool config_can_hold(const std::string& value);
/// Such a value as a string of the text format.
std::string config_literal(const std::string& value);

/// As part of a destination's template.
std::string as_template(const std::string& path);

/// With `rule` on a line of its own after the last lr_schedule. Nothing if there is none.
std::optional<std::string> with_last_rule(const std::string& text, const std::string& rule);

struct DirectoryEdit {
  std::string text;
  std::string previous;  ///< Empty if the stage had no directory.
};
/// Sets the directory of the stage of that name. Nothing if no file_path_provider has the name.
std::optional<DirectoryEdit> with_directory(const std::string& text, const std::string& stage,
                                            const std::string& directory);

}  // namespace tabiya::leela
