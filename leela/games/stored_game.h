#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "tabiya/leela/games/tar.h"
#include "tabiya/leela/records/game.h"

namespace tabiya::leela {

/// A file's size and times, which change when the file does.
struct FileStamp {
  int64_t size = -1;
  int64_t modified = 0;  ///< In nanoseconds.
  int64_t changed = 0;   ///< Unlike `modified`, no program can set it.

  /// Returns a default stamp if the file cannot be reached.
  static FileStamp of(const std::filesystem::path& path);
  bool exists() const { return size >= 0; }
  bool operator==(const FileStamp&) const = default;
};

struct GameLocation {
  std::string file;
  std::optional<Extent> extent;  ///< Nothing if the game is the whole file.
};

/// The file could not be read, so its contents may be good.
class UnreadableGame : public BadGame {
 public:
  explicit UnreadableGame(const std::string& reason) : BadGame("cannot be read: " + reason) {}
};

/// Throws BadGame if a game's file has too many bytes.
void check_game_size(int64_t bytes);

/// Reads a game's bytes as they are stored. Sets `stamp` first, even if it then throws BadGame.
void read_stored_game(const GameLocation& location, std::string& bytes, FileStamp& stamp);

}  // namespace tabiya::leela
