#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "tabiya/engine/base/function_ref.h"

namespace tabiya::leela {

/// A range of bytes in a file.
struct Extent {
  int64_t offset = 0;
  int64_t size = 0;
};

/// Visits the whole games of an uncompressed tar in order: its regular files, except hidden ones
/// and LICENSE. Returns what is wrong with the archive, if anything is, and sets
/// `is_unreadable` if the file cannot be opened.
std::string list_tar_games(const std::filesystem::path& path,
                           FunctionRef<void(std::string_view name, Extent extent)> visit,
                           bool* is_unreadable = nullptr);
/// Visits its files named LICENSE.
void list_tar_licences(const std::filesystem::path& path,
                       FunctionRef<void(std::string_view name, Extent extent)> visit);

/// These two do the same for a zip, a 7z or a compressed tar, whose members can only be read in
/// order. Of a member that is larger than a game may be, they give only one byte too many.
using PackedVisit =
    FunctionRef<void(const std::string& name, std::string bytes, int64_t bytes_read)>;
std::string read_packed_games(const std::filesystem::path& path, PackedVisit visit);
void read_packed_licences(const std::filesystem::path& path, PackedVisit visit);

}  // namespace tabiya::leela
