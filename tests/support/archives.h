#pragma once

#include <archive.h>
#include <archive_entry.h>

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace tabiya::testing {

/// Returns an archive of named files. `format` and `filter` are libarchive's names, such as "zip"
/// or "ustar", and "xz" or none.
inline std::string archive_of(const char* format, const char* filter,
                              const std::vector<std::pair<std::string, std::string>>& files) {
  std::string bytes;
  archive* const writer = archive_write_new();
  const auto require = [&](bool holds) {
    if (!holds) throw std::runtime_error(archive_error_string(writer));
  };
  require(archive_write_set_format_by_name(writer, format) == ARCHIVE_OK);
  require(filter == nullptr || archive_write_add_filter_by_name(writer, filter) == ARCHIVE_OK);
  archive_write_set_bytes_in_last_block(writer, 1);
  const auto append = [](archive*, void* all, const void* piece, size_t size) {
    static_cast<std::string*>(all)->append(static_cast<const char*>(piece), size);
    return static_cast<la_ssize_t>(size);
  };
  require(archive_write_open(writer, &bytes, nullptr, append, nullptr) == ARCHIVE_OK);
  for (const auto& [name, contents] : files) {
    archive_entry* const entry = archive_entry_new();
    archive_entry_set_pathname(entry, name.c_str());
    archive_entry_set_mode(entry, (name.ends_with('/') ? AE_IFDIR : AE_IFREG) | 0755);
    archive_entry_set_size(entry, std::ssize(contents));
    require(archive_write_header(writer, entry) >= ARCHIVE_WARN);
    archive_write_data(writer, contents.data(), contents.size());
    archive_entry_free(entry);
  }
  archive_write_free(writer);
  return bytes;
}

}  // namespace tabiya::testing
