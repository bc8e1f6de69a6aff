#include "tabiya/leela/games/tar_index.h"

#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <limits>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/util/checksum.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kVersion = 1;
constexpr int64_t kMaxNumber = std::numeric_limits<uint32_t>::max();
constexpr int64_t kMaxCacheBytes = int64_t{1} << 32;

/// The header of a cache file. The members follow it.
struct Header {
  uint64_t checksum = 0;  ///< It covers all bytes that follow it.
  uint64_t version = kVersion;
  FileStamp stamp;
  uint64_t members = 0;
};

uint64_t checksum_of(std::string_view bytes) {
  bytes.remove_prefix(sizeof(Header::checksum));
  return XXH3_64bits(bytes.data(), bytes.size());
}

TarIndex walk(const fs::path& tar, const FileStamp& stamp) {
  TarIndex index = {.stamp = stamp};
  bool too_large = false;
  const auto add = [&](std::string_view, Extent extent) {
    too_large = extent.offset / 512 > kMaxNumber;
    if (too_large) return;
    index.members.push_back({static_cast<uint32_t>(extent.offset / 512),
                             static_cast<uint32_t>(std::min(extent.size, kMaxNumber))});
  };
  index.problem = list_tar_games(tar, add, &index.is_unreadable);
  if (too_large) index.problem = "is larger than the limit of 2 TiB";
  index.members.shrink_to_fit();
  return index;
}

std::optional<TarIndex> load(const fs::path& file) {
  try {
    return parse_tar_index(read_file(file, kMaxCacheBytes));
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

uint64_t TarIndex::digest(size_t count) const {
  return XXH3_64bits(members.data(), std::min(count, members.size()) * sizeof(Member));
}

TarIndex index_tar(const fs::path& tar, const fs::path& cache) {
  const FileStamp stamp = FileStamp::of(tar);
  std::error_code error;
  const std::string name = fs::canonical(tar, error);
  if (cache.empty() || error) return walk(tar, stamp);

  const fs::path file = cache / text_checksum(name);
  if (std::optional<TarIndex> kept = load(file); kept && kept->stamp == stamp) return *kept;
  TarIndex index = walk(tar, stamp);
  // The problem may come from the disk and not from the file, so it is not cached.
  if (!index.problem.empty()) return index;
  // The file is not synced: two syncs for each of thousands of tars would take longer than the
  // walks. The checksum finds a file that is half written.
  fs::create_directories(cache, error);
  std::ofstream(file, std::ios::binary) << serialize_tar_index(index);
  return index;
}

std::string serialize_tar_index(const TarIndex& index) {
  const Header header = {.stamp = index.stamp, .members = index.members.size()};
  std::string bytes(reinterpret_cast<const char*>(&header), sizeof header);
  bytes.append(reinterpret_cast<const char*>(index.members.data()),
               index.members.size() * sizeof(TarIndex::Member));
  const uint64_t checksum = checksum_of(bytes);
  std::memcpy(bytes.data(), &checksum, sizeof checksum);
  return bytes;
}

std::optional<TarIndex> parse_tar_index(std::string_view bytes) {
  Header header;
  if (bytes.size() < sizeof header) return std::nullopt;
  bytes.copy(reinterpret_cast<char*>(&header), sizeof header);
  if (header.version != kVersion || header.checksum != checksum_of(bytes)) return std::nullopt;
  bytes.remove_prefix(sizeof header);
  if (bytes.size() % sizeof(TarIndex::Member) != 0 ||
      bytes.size() / sizeof(TarIndex::Member) != header.members) {
    return std::nullopt;
  }
  TarIndex index = {.stamp = header.stamp};
  index.members.resize(header.members);
  bytes.copy(reinterpret_cast<char*>(index.members.data()), bytes.size());
  return index;
}

}  // namespace tabiya::leela
