#include "tabiya/engine/io/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>
#include <utility>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/io/descriptor.h"

namespace tabiya {
namespace {

namespace fs = std::filesystem;

// A temporary's name is this prefix and a random number. It leaves out the final name, which may
// already be as long as the file system allows.
constexpr std::string_view kTemporaryPrefix = ".tabiya-tmp-";

/// The path with its control characters escaped, for a terminal.
std::string shown(const fs::path& path) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string text;
  for (const char c : path.native()) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x20 || byte == 0x7f) {
      text += {'\\', 'x', kHex[byte >> 4], kHex[byte & 15]};
    } else {
      text += c;
    }
  }
  return text;
}

const char* fix_for(int code) {
  switch (code) {
    case ENOENT:
    case ENAMETOOLONG:
    case ELOOP:
      return "check the path";
    case ENOTDIR:
      return "check the path: a part of it is a file, not a folder";
    case EISDIR:
      return "name a file, not a folder";
    case EACCES:
    case EPERM:
    case EROFS:
      return "check the permissions of the file and its folder, or use another path";
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
      return "free some space, or use another disk";
    case EEXIST:
    case ENOTEMPTY:
      return "move away what is there, or use another path";
    default:
      return "check the disk and try again";
  }
}

[[noreturn]] void fail(const fs::path& path, const char* action, int code) {
  throw Error(shown(path) + ": cannot " + action + ": " + std::generic_category().message(code),
              fix_for(code));
}

fs::path folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

// The next three functions hold the engine's only calls of write, fsync and rename. `target` is
// the name that the user knows.

void write_all(const Descriptor& file, std::string_view bytes, const fs::path& target) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail(target, "write", errno);
    if (written > 0) bytes.remove_prefix(written);
  }
}

void sync_to_disk(const Descriptor& file, const fs::path& target) {
  // EINVAL is the answer of a file system that has nothing to sync, as some have for folders.
  if (::fsync(file.get()) != 0 && errno != EINVAL) fail(target, "write", errno);
}

void rename_into_place(const fs::path& temporary, const fs::path& target) {
  if (::rename(temporary.c_str(), target.c_str()) != 0) fail(target, "write", errno);
}

void sync_folder(const fs::path& folder, const fs::path& target) {
  const Descriptor opened(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (opened.get() < 0) fail(target, "write", errno);
  sync_to_disk(opened, target);
}

/// Creates `folder` and its parents. Each is synced into its parent, or a power cut could lose it
/// with the files inside.
void create_folders(const fs::path& folder, const fs::path& target) {
  if (::access(folder.c_str(), F_OK) == 0) return;
  if (errno != ENOENT) fail(target, "write", errno);
  create_folders(folder_of(folder), target);
  if (::mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) fail(target, "write", errno);
  sync_folder(folder_of(folder), target);
}

bool is_temporary_name(std::string_view name) {
  return name.starts_with(kTemporaryPrefix) && name.size() > kTemporaryPrefix.size() &&
         name.find_first_not_of("0123456789", kTemporaryPrefix.size()) == std::string_view::npos;
}

/// A new file or folder beside `target`, which either takes its place or is removed.
class Temporary {
 public:
  enum class Kind { kFile, kFolder };

  Temporary(fs::path target, Kind kind)
      : target_(std::move(target)), path_(unused_path()), descriptor_(create(kind)) {
    // The lock ends with the process, which tells a live temporary from a stale one.
    ::flock(descriptor_.get(), LOCK_EX | LOCK_NB);
  }
  ~Temporary() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);  // Finds nothing after commit().
  }
  Temporary(const Temporary&) = delete;
  Temporary& operator=(const Temporary&) = delete;

  const fs::path& path() const { return path_; }

  void append(std::string_view bytes) { write_all(descriptor_, bytes, target_); }

  void commit() {
    sync_to_disk(descriptor_, target_);
    rename_into_place(path_, target_);
    sync_folder(folder_of(target_), target_);
  }

 private:
  fs::path unused_path() const {
    std::random_device entropy;
    const uint64_t number = std::uniform_int_distribution<uint64_t>()(entropy);
    return folder_of(target_) / (std::string(kTemporaryPrefix) + std::to_string(number));
  }

  int create(Kind kind) const {
    create_folders(folder_of(target_), target_);
    int flags = O_WRONLY | O_CREAT | O_EXCL;
    if (kind == Kind::kFolder) {
      if (::mkdir(path_.c_str(), 0777) != 0) fail(target_, "write", errno);
      flags = O_RDONLY | O_DIRECTORY;
    }
    const int fd = ::open(path_.c_str(), flags | O_CLOEXEC, 0666);
    if (fd >= 0) return fd;
    const int code = errno;
    if (kind == Kind::kFolder) ::rmdir(path_.c_str());
    fail(target_, "write", code);
  }

  fs::path target_;
  fs::path path_;
  Descriptor descriptor_;
};

}  // namespace

std::string read_file(const fs::path& path, int64_t max_bytes) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (file.get() < 0 || ::fstat(file.get(), &status) != 0) fail(path, "read", errno);
  if (S_ISDIR(status.st_mode)) fail(path, "read", EISDIR);

  const auto check_size = [&](int64_t size) {
    if (size <= max_bytes) return;
    throw Error(shown(path) + ": larger than the limit of " + std::to_string(max_bytes) + " bytes",
                "check that this is the right file");
  };
  check_size(status.st_size);

  // The size is only a hint: a pipe has none, and a file may grow.
  std::string bytes;
  bytes.reserve(status.st_size);
  std::array<char, 1 << 16> buffer;
  while (true) {
    const ssize_t count = ::read(file.get(), buffer.data(), buffer.size());
    if (count == 0) return bytes;
    if (count < 0) {
      if (errno == EINTR) continue;
      fail(path, "read", errno);
    }
    check_size(std::ssize(bytes) + count);
    bytes.append(buffer.data(), count);
  }
}

struct FileWriter::Unfinished {
  explicit Unfinished(const fs::path& path) : temporary(path, Temporary::Kind::kFile) {}
  Temporary temporary;
};

FileWriter::FileWriter(const fs::path& path) {
  std::error_code ignored;
  const fs::file_status existing = fs::status(path, ignored);
  if (path.empty()) fail("\"\"", "write", ENOENT);
  if (!path.has_filename() || fs::is_directory(existing)) fail(path, "write", EISDIR);
  // The rename would replace a device or a pipe instead of writing to it.
  if (fs::is_other(existing)) {
    throw Error(shown(path) + ": cannot write: not a regular file", "name an ordinary file");
  }

  file_ = std::make_unique<Unfinished>(path);
}

FileWriter::~FileWriter() = default;

void FileWriter::append(std::string_view bytes) { file_->temporary.append(bytes); }

void FileWriter::commit() { file_->temporary.commit(); }

void write_file(const fs::path& path, std::span<const std::string_view> parts) {
  FileWriter file(path);
  for (const std::string_view part : parts) file.append(part);
  file.commit();
}

void write_file(const fs::path& path, std::string_view contents) {
  write_file(path, std::span(&contents, 1));
}

void write_folder(const fs::path& path, const std::function<void(const fs::path&)>& fill) {
  if (path.empty()) fail("\"\"", "write", ENOENT);
  const fs::path target = path.has_filename() ? path : path.parent_path();
  std::error_code ignored;
  const fs::file_status existing = fs::symlink_status(target, ignored);
  if (fs::exists(existing) && !(fs::is_directory(existing) && fs::is_empty(target, ignored))) {
    fail(target, "write", EEXIST);
  }

  Temporary temporary(target, Temporary::Kind::kFolder);
  fill(temporary.path());
  temporary.commit();
}

void remove_stale_temporaries(const fs::path& folder) {
  std::error_code listing;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, listing), end; entry != end;
       entry.increment(listing)) {
    const fs::path& path = entry->path();
    if (!is_temporary_name(path.filename().native())) continue;
    const Descriptor opened(::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (opened.get() < 0 || ::flock(opened.get(), LOCK_SH | LOCK_NB) != 0) continue;
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }
}

}  // namespace tabiya
