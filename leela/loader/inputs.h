#pragma once

// The files that the paths of a data command stand for.

#include <filesystem>
#include <string>
#include <vector>

#include "tabiya/leela/games/walk.h"
#include "tabiya/leela/loader/loader.h"

namespace tabiya::leela {

/// Returns each game and archive once, in the order of the paths, and within a folder the oldest
/// first. It leaves out what an earlier command has written to an `output` among their subfolders.
/// Throws an Error if a path is missing, or there is no such file.
std::vector<InputFile> find_inputs(const std::vector<std::string>& paths,
                                   const LoaderOptions& messages,
                                   const std::filesystem::path& output = {});

/// Sorts the files in the order of the loader's window, across all paths.
std::vector<InputFile> oldest_first(std::vector<InputFile> files);

/// Returns the files that a window of that many games needs, oldest first. Like the loader, it
/// counts games without reading them.
std::vector<InputFile> files_in_window(std::vector<InputFile> files, int64_t games);

}  // namespace tabiya::leela
