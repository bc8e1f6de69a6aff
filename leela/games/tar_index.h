#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tabiya/leela/games/stored_game.h"

namespace tabiya::leela {

/// Where the games of a tar are, in 8 bytes each.
struct TarIndex {
  struct Member {
    uint32_t block = 0;  ///< The offset, in blocks of 512 bytes.
    uint32_t size = 0;   ///< It saturates at a value above the size limit for a game.

    Extent extent() const { return {int64_t{block} * 512, size}; }
  };

  FileStamp stamp;
  std::vector<Member> members;
  std::string problem;         ///< What is wrong with the archive, if anything is.
  bool is_unreadable = false;  ///< The file could not be opened, so a later attempt may succeed.

  /// Hashes the first `count` members, to distinguish a tar that has grown from one that was
  /// replaced.
  uint64_t digest(size_t count) const;
};

/// Takes the index from the folder `cache` if the tar is unchanged. Otherwise it walks the tar, and
/// leaves the index there if it can. An empty path is no cache.
TarIndex index_tar(const std::filesystem::path& tar, const std::filesystem::path& cache);

/// Returns the contents of a cache file. The index must have no `problem`.
std::string serialize_tar_index(const TarIndex& index);
/// Returns nothing unless the bytes are a complete index of the version that we write.
std::optional<TarIndex> parse_tar_index(std::string_view bytes);

}  // namespace tabiya::leela
