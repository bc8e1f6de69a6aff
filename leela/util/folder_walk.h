#pragma once

// The one walk through a folder and its subfolders, which every reader of games uses.

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace tabiya::leela {

/// The names are relative to the folder, and in no order.
struct FolderContents {
  std::vector<std::string> files;  ///< Broken links are among them, so that reading reports them.
  std::vector<std::string> special_files;  ///< Pipes, sockets and devices, which could block.
  /// The hidden files that may hold games, and the hidden folders, which end in a slash.
  std::vector<std::string> hidden;
};

/// Each of these may be empty.
struct FolderWalkListener {
  std::function<void(const std::string&)> warning;
  std::function<void()> poll;  ///< It is called for each entry, and may throw.
  /// It gets each folder's relative name, which is empty or ends in a slash.
  std::function<void(const std::string&)> before_listing;
};

/// Follows links, enters each folder once, and passes over names that start with a dot. Throws an
/// Error if `folder` cannot be listed, and warns of a subfolder that cannot.
FolderContents walk_folder(const std::filesystem::path& folder, const FolderWalkListener& listener);

}  // namespace tabiya::leela
