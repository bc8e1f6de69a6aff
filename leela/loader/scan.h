#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "tabiya/leela/loader/loader.h"

namespace tabiya::leela {

/// The files under a folder, by names relative to it, with the oldest first.
struct FolderScan {
  std::vector<std::string> sources;  ///< Games and tars.
  std::vector<std::string> zipped_tars;
  std::vector<std::string> others;
};

/// Follows links, enters each folder once, and leaves out names that start with a dot. Throws an
/// Error if `folder` cannot be listed, and warns of a subfolder that cannot.
FolderScan scan_folder(const std::filesystem::path& folder, const LoaderOptions& options);

/// The name without its folders.
std::string_view sort_key(std::string_view name);

/// Compares sort keys, with runs of digits as numbers; then their bytes; then the whole names.
bool is_older(std::string_view name, std::string_view other);

}  // namespace tabiya::leela
