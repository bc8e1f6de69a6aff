#include "tabiya/leela/games/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <new>
#include <optional>
#include <system_error>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/io/descriptor.h"
#include "tabiya/leela/records/game.h"
#include "tabiya/leela/util/endings.h"
#include "tabiya/leela/util/first_line.h"
#include "tabiya/leela/util/unpacking_reader.h"

namespace tabiya::leela {
namespace {

constexpr const char* kHasHidden = "has hidden files, which are skipped, such as ";
/// Reading by larger blocks would read the games too.
constexpr size_t kHeaderBytes = 512;
/// More zeros than this at the end may be space that a download has not filled.
constexpr int64_t kMaxUsualPadding = 1 << 20;

using Visit = FunctionRef<void(std::string_view name, Extent extent)>;

bool is_licence(std::string_view name) { return name == "LICENSE" || name.ends_with("/LICENSE"); }

/// Distinguishes the padding of a large blocking factor, which is a round number, from an
/// unfinished download, which nearly always breaks off inside a member.
bool is_padded(const ReadDescriptor& file, int64_t file_size, Extent last_member) {
  constexpr int64_t kBlock = kHeaderBytes;
  if (file_size % (256 * kBlock) != 0 && file_size % (250 * kBlock) != 0) return false;
  std::array<char, 40> tail{};  // A V7 record that is not gzipped ends in 32 zeros.
  const int64_t count = std::min(std::ssize(tail), last_member.size);
  return ::pread(file.get(), tail.data(), count, last_member.offset + last_member.size - count) >
             0 &&
         std::ranges::count(tail, '\0') < std::ssize(tail);
}

std::string list_files(const std::filesystem::path& path, bool* is_unreadable, Visit visit) {
  const ReadDescriptor file(path);
  struct stat status{};
  if (file.get() < 0 || ::fstat(file.get(), &status) != 0) {
    if (is_unreadable != nullptr) *is_unreadable = true;
    return "cannot be read: " + std::generic_category().message(errno);
  }
  const std::unique_ptr<archive, int (*)(archive*)> tar(archive_read_new(), archive_read_free);
  if (!tar) throw std::bad_alloc();
  archive_read_support_format_tar(tar.get());
  // Otherwise the first block of zeros ends the archive, whatever follows.
  archive_read_set_format_option(tar.get(), "tar", "read_concatenated_archives", "1");
  if (archive_read_open_fd(tar.get(), file.get(), kHeaderBytes) != ARCHIVE_OK) {
    return status.st_size == 0 ? "is empty" : "is not an uncompressed tar";
  }

  constexpr const char* kDamaged = "is cut short or damaged";
  std::string problem;
  Extent last_member;
  while (true) {
    archive_entry* entry = nullptr;
    const int result = archive_read_next_header(tar.get(), &entry);
    if (result == ARCHIVE_EOF) {
      const int64_t zeros = status.st_size - archive_read_header_position(tar.get());
      const bool is_whole =
          zeros > 0 && (zeros <= kMaxUsualPadding || is_padded(file, status.st_size, last_member));
      return is_whole ? problem : kDamaged;
    }
    if (result == ARCHIVE_RETRY) {
      problem = kDamaged;
      continue;
    }
    // A name that is not ASCII gives a warning.
    if (result != ARCHIVE_OK && result != ARCHIVE_WARN) return kDamaged;

    const char* stored_name = archive_entry_pathname(entry);
    const std::string_view name = stored_name == nullptr ? "" : stored_name;
    if (archive_entry_filetype(entry) == AE_IFDIR) continue;
    if (problem.empty() && may_hide_games(name)) problem = kHasHidden + std::string(name);
    if (is_hidden_path(name)) continue;
    if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry) != nullptr) {
      if (problem.empty() && !is_licence(name))
        problem = "has links or special files, such as " + std::string(name);
      continue;
    }
    const Extent extent = {archive_filter_bytes(tar.get(), 0), archive_entry_size(entry)};
    if (extent.size < 0 || extent.size > status.st_size - extent.offset) return kDamaged;
    if (extent.size > 0) last_member = extent;
    visit(name, extent);
  }
}

std::string read_packed(const std::filesystem::path& path, bool wants_licences, PackedVisit visit) {
  constexpr auto kMaxBytes = static_cast<size_t>(kMaxGameBytes) + 1;
  std::optional<UnpackingReader> reader;
  try {
    reader.emplace(path);
  } catch (const Error& error) {
    return first_line(error.what()).substr(path.native().size() + 2);
  }
  std::string problem;
  const auto is_whole = [&] {
    const std::string damage = reader->take_damage();
    if (!damage.empty()) problem = "cannot be read whole: " + damage;
    return damage.empty();
  };
  while (reader->next_member()) {
    if (reader->member().empty()) return is_whole() ? "is not an archive" : problem;
    is_whole();
    if (is_licence(reader->member()) != wants_licences) continue;
    std::string bytes;
    for (std::string_view piece; bytes.size() < kMaxBytes && !(piece = reader->next()).empty();)
      bytes += piece.substr(0, kMaxBytes - bytes.size());
    if (is_whole()) visit(reader->member(), std::move(bytes), reader->bytes_read());
  }
  is_whole();
  const std::string hidden = reader->hidden_members();
  return problem.empty() && !hidden.empty() ? kHasHidden + hidden : problem;
}

}  // namespace

std::string list_tar_games(const std::filesystem::path& path, Visit visit, bool* is_unreadable) {
  return list_files(path, is_unreadable, [&](std::string_view name, Extent extent) {
    if (!is_licence(name)) visit(name, extent);
  });
}

void list_tar_licences(const std::filesystem::path& path, Visit visit) {
  list_files(path, /*is_unreadable=*/nullptr, [&](std::string_view name, Extent extent) {
    if (is_licence(name)) visit(name, extent);
  });
}

std::string read_packed_games(const std::filesystem::path& path, PackedVisit visit) {
  return read_packed(path, /*wants_licences=*/false, visit);
}

void read_packed_licences(const std::filesystem::path& path, PackedVisit visit) {
  read_packed(path, /*wants_licences=*/true, visit);
}

}  // namespace tabiya::leela
