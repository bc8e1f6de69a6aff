#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "tabiya/leela/loader/loader.h"
#include "tabiya/leela/util/endings.h"

namespace tabiya::leela {

enum class FileKind : uint8_t { kSource, kPackedArchive, kOther };

/// Classifies a file by its extension. A source is a game or a tar.
FileKind kind_of_file(std::string_view name);
inline bool is_tar(std::string_view name) { return has_ending(name, ".tar"); }

/// The files under a folder, by names relative to it, with the oldest first.
struct FolderScan {
  std::vector<std::string> sources;  ///< Games and tars.
  std::vector<std::string> packed_archives;
  std::vector<std::string> others;
  std::vector<std::string> hidden;  ///< See FolderContents::hidden.

  void add(std::string name);
};

/// Follows links, enters each folder once, and leaves out names that start with a dot. Throws an
/// Error if `folder` cannot be listed, and warns of a subfolder that cannot. `before_listing` is
/// given each folder's relative name, which is empty or ends in a slash.
FolderScan scan_folder(const std::filesystem::path& folder, const LoaderOptions& options,
                       const std::function<void(const std::string&)>& before_listing = {});

/// While one lives, this thread's calls of scan_folder() list each folder only once, unless they
/// have a `before_listing`. It is for work that makes several loaders in a row.
class ReusedScans {
 public:
  ReusedScans();
  ~ReusedScans();
  ReusedScans(const ReusedScans&) = delete;
  ReusedScans& operator=(const ReusedScans&) = delete;
};

/// Sorts oldest first, by is_older(). But lc0's self-play uses the same names in each new folder,
/// so its files go by when they were written. Names are relative to `folder`.
void sort_by_age(std::vector<std::string>& names, const std::filesystem::path& folder);

/// Throws an Error that says what the folder contains instead of games.
[[noreturn]] void refuse_folder_without_games(const std::string& folder, const FolderScan& scan);
void tell_of_skipped_files(const std::string& folder, const FolderScan& scan,
                           const LoaderOptions& options);

/// The name without its folders.
std::string_view sort_key(std::string_view name);

uint64_t hash_of_name(std::string_view name);

/// Whether lc0's self-play gives files that name. It uses the same names in each new folder.
bool is_from_self_play(std::string_view name);

/// Compares sort keys, with runs of digits as numbers; then their bytes; then the whole names.
bool is_older(std::string_view name, std::string_view other);

}  // namespace tabiya::leela
