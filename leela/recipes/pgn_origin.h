#pragma once

// The file .origin records what the games of a folder were converted from. ARCHITECTURE.md has the
// format. The loader skips it, like every hidden file.

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tabiya::leela {

class PgnOrigin {
 public:
  enum class Match : uint8_t {
    kSame,
    kDifferent,
    kSameSizes,  ///< Format 1 has no checksums, so only the games can tell.
  };

  /// Reads each file for its checksum. `settings` has a line for each filter.
  PgnOrigin(const std::vector<std::string>& files, const std::string& settings);
  /// The origin in that folder, if it has one. A newer format than ours is an Error.
  static std::optional<PgnOrigin> read(const std::filesystem::path& folder);
  static bool exists_in(const std::filesystem::path& folder);

  /// A pipe cannot be read twice, so it matches nothing.
  bool has_pipe() const { return has_pipe_; }
  Match compare_with(const PgnOrigin& stored) const;

  /// Writes the origin into `folder`, and lists the tars there as the conversion's own.
  void write(const std::filesystem::path& folder) const;
  /// For an origin that was read, returns the names in its folder that still hold what the
  /// conversion wrote. The origin file's name comes last.
  std::vector<std::string> own_names(const std::filesystem::path& folder) const;
  /// Whether the folder's games are those tars, all of them and no others.
  bool is_intact(const std::filesystem::path& folder) const;

 private:
  PgnOrigin() = default;

  bool has_checksums_ = true;
  bool has_pipe_ = false;
  std::string sources_;                      ///< The lines for the PGN files and the filters.
  std::string sizes_;                        ///< The same lines, as format 1 has them.
  std::map<std::string, std::string> tars_;  ///< The checksums, keyed by name.
};

/// Whether the tars of two folders hold the same games, in the same order.
bool hold_same_games(const std::filesystem::path& a, const std::filesystem::path& b);

}  // namespace tabiya::leela
