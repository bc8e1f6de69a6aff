#pragma once

#include <strings.h>

#include <initializer_list>
#include <string_view>

namespace tabiya::leela {

/// Whether a file's name ends in `ending`, in any letter case.
inline bool has_ending(std::string_view name, std::string_view ending) {
  return name.size() >= ending.size() &&
         ::strncasecmp(name.end() - ending.size(), ending.begin(), ending.size()) == 0;
}

/// Whether it is the name of a PGN file, plain or packed.
inline bool has_pgn_ending(std::string_view name) {
  return has_ending(name, ".pgn") || has_ending(name, ".pgn.gz") || has_ending(name, ".pgn.bz2") ||
         has_ending(name, ".pgn.xz") || has_ending(name, ".pgn.zst");
}

/// Returns the length of the ending if it is the name of a zip, a 7z or a tar, which may be
/// compressed, and otherwise 0.
inline size_t archive_ending_length(std::string_view name) {
  for (const std::string_view ending : {".zip", ".7z", ".tar", ".tar.gz", ".tar.bz2", ".tar.xz",
                                        ".tar.zst", ".tgz", ".tbz2", ".tbz", ".txz", ".tzst"}) {
    if (has_ending(name, ending)) return ending.size();
  }
  return 0;
}
inline bool has_archive_ending(std::string_view name) { return archive_ending_length(name) > 0; }
/// Whether it is the name of an archive whose members can only be read in order: any but a tar.
inline bool has_packed_ending(std::string_view name) {
  return has_archive_ending(name) && !has_ending(name, ".tar");
}

/// Whether a member of an archive, or one of its folders, has a name that starts with a dot.
inline bool is_hidden_path(std::string_view name) {
  while (true) {
    const size_t slash = name.find('/');
    const std::string_view part = name.substr(0, slash);
    if (part.starts_with('.') && part != "." && part != "..") return true;
    if (slash == std::string_view::npos) return false;
    name.remove_prefix(slash + 1);
  }
}

/// Whether it is hidden and may hold games, so that skipping it deserves a word. The notes that
/// macOS keeps beside each file, and our own unfinished outputs, do not.
inline bool may_hide_games(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return is_hidden_path(path) && !name.starts_with("._") && path.find(".tabiya-") == path.npos &&
         (name.empty() || has_ending(name, ".gz") || has_pgn_ending(name) ||
          has_archive_ending(name));
}

}  // namespace tabiya::leela
