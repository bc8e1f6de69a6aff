#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tabiya/engine/tensor/random.h"
#include "tabiya/leela/loader/loader.h"
#include "tabiya/leela/loader/position.h"
#include "tabiya/leela/loader/tar.h"

namespace tabiya::leela {

struct GameLocation {
  std::string file;
  std::optional<Extent> extent;  ///< Nothing if the game is the whole file.
};

/// The sources of one folder, oldest first, and where their games are. It keeps no file open.
class Catalog {
 public:
  /// Throws an Error if the folder is missing or has no games.
  Catalog(std::filesystem::path folder, const LoaderOptions& options);

  const std::filesystem::path& folder() const { return folder_; }
  uint32_t size() const { return static_cast<uint32_t>(sources_.size()); }
  /// Relative to the folder.
  const std::string& name(uint32_t source) const { return sources_[source].name; }
  std::optional<uint32_t> find(const std::string& name) const;

  /// The first call for a tar indexes it, and may throw Interrupted.
  uint32_t count_games(uint32_t source);

  /// The game must have been counted.
  GameLocation locate(GameId game) const;
  /// A key for the game that stays the same when files are added or the folder is moved.
  RandomKey split(RandomKey key, GameId game) const;
  /// The file and member, for a message. It walks the tar, since members' names are not kept.
  std::string describe(GameId game) const;

 private:
  struct Source {
    std::string name;
    uint64_t name_hash = 0;
    std::optional<std::vector<Extent>> members;  ///< Of a tar, once it is indexed.

    bool is_tar() const { return name.ends_with(".tar"); }
  };

  std::filesystem::path folder_;
  const LoaderOptions& options_;
  std::vector<Source> sources_;
};

}  // namespace tabiya::leela
