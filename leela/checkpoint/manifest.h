#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "tabiya/leela/checkpoint/checkpoint.h"

namespace tabiya::leela {

inline constexpr std::string_view kManifestName = "manifest.json";

/// A checkpoint's bytes are not those that were written. A failure to read them is an Error
/// instead.
class DamagedCheckpoint : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The index of one checkpoint's folder.
struct Manifest {
  struct File {
    std::string name;
    int64_t size = 0;
    std::string checksum;
  };

  Checkpoint header;                  ///< It lacks the tensors and the loader state.
  std::map<std::string, File> files;  ///< By part, as in "parameters".

  /// Throws DamagedCheckpoint, or an Error if the file is unreadable or of a newer format.
  static Manifest read(const std::filesystem::path& folder);
  void write(const std::filesystem::path& folder) const;

  /// Returns a part's verified bytes, or none if the part is not listed. Throws as read() does.
  std::string read_part(const std::filesystem::path& folder, const std::string& part) const;
  /// Writes and lists a part, and leaves the bytes that `previous` lists as they are.
  void write_part(const std::filesystem::path& folder, const std::string& part,
                  std::span<const std::string_view> pieces, const Manifest& previous);
};

/// Whether a TrainingState may have a part of this name.
bool is_state_part(std::string_view name);
/// Whether a checkpoint may hold a file of this name.
bool is_checkpoint_file(std::string_view name);

}  // namespace tabiya::leela
