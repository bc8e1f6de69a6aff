#pragma once

// How messages name the program and its files.

#include <filesystem>
#include <string>

namespace tabiya::leela {

/// Returns the first word of a command that the user may paste into a shell. That is "tabiya",
/// unless the program was started by a path and is not in PATH, as after `make demo`. The path is
/// made absolute if the command must work `from_any_folder`.
std::string program_word(bool from_any_folder = false);

/// Returns a path relative to the working folder if it lies within that, and otherwise as it is.
std::string short_path(const std::filesystem::path& path);

}  // namespace tabiya::leela
