#include "tabiya/leela/games/stored_game.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "tabiya/engine/io/descriptor.h"

namespace tabiya::leela {
namespace {

FileStamp stamp_of(const struct stat& status) {
  const auto nanoseconds = [](const timespec& time) {
    // The arithmetic is unsigned, so that a date in the far future wraps instead of overflowing.
    return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
  };
  return {status.st_size, nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
}

[[noreturn]] void fail() { throw UnreadableGame(std::generic_category().message(errno)); }

}  // namespace

FileStamp FileStamp::of(const std::filesystem::path& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? stamp_of(status) : FileStamp();
}

void check_game_size(int64_t bytes) {
  if (bytes > kMaxGameBytes)
    throw BadGame(fmt::format("is larger than the limit of {} bytes", kMaxGameBytes));
}

void read_stored_game(const GameLocation& location, std::string& bytes, FileStamp& stamp) {
  const ReadDescriptor file(location.file);
  struct stat status{};
  if (file.get() < 0 || ::fstat(file.get(), &status) != 0) fail();
  stamp = stamp_of(status);
  const Extent extent = location.extent.value_or(Extent{0, status.st_size});
  check_game_size(extent.size);
  bytes.resize(extent.size);
  for (int64_t done = 0; done < extent.size;) {
    const ssize_t count =
        ::pread(file.get(), bytes.data() + done, extent.size - done, extent.offset + done);
    if (count == 0) throw UnreadableGame("the file has become shorter");
    if (count < 0 && errno != EINTR) fail();
    done += std::max<ssize_t>(count, 0);
  }
}

}  // namespace tabiya::leela
