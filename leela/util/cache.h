#pragma once

#include <cstdlib>
#include <filesystem>

namespace tabiya::leela {

/// The folder of that name in the user's cache. The path is empty if the user has no home.
inline std::filesystem::path cache_folder(const char* name) {
  using Path = std::filesystem::path;
  const char* caches = std::getenv("XDG_CACHE_HOME");
  if (caches != nullptr && *caches == '/') return Path(caches) / "tabiya" / name;
  const char* home = std::getenv("HOME");
  return home != nullptr && *home == '/' ? Path(home) / ".cache/tabiya" / name : Path();
}

/// The folder that remembers which endgame tables have been verified.
inline std::filesystem::path sound_tables_cache() { return cache_folder("sound-tables-1"); }

}  // namespace tabiya::leela
