#include "tabiya/leela/games/pgn/files.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/util/endings.h"
#include "tabiya/leela/util/folder_walk.h"
#include "tabiya/leela/util/listing.h"
#include "tabiya/leela/util/unpacking_reader.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxNamed = 20;

/// A tar of training games, which an earlier conversion may have written there, is not read on. A
/// damaged archive counts, so that reading reports it.
bool holds_pgn(const fs::path& archive) {
  UnpackingReader reader(archive);
  while (reader.next_member()) {
    if (has_pgn_ending(reader.member())) return true;
    if (has_ending(reader.member(), ".gz")) return false;
  }
  return !reader.take_damage().empty() || !reader.hidden_members().empty();
}

}  // namespace

std::vector<std::string> find_pgn_files(const std::string& path,
                                        const std::function<void(const std::string&)>& warning) {
  if (path == "-") return {path};
  std::error_code error;
  const bool is_folder = fs::is_directory(fs::status(path, error));
  if (error) throw Error(path + ": cannot read: " + error.message(), "check the path");
  if (!is_folder) return {path};

  FolderContents contents = walk_folder(path, {.warning = warning});
  std::vector<std::string> files;
  std::vector<std::string> skipped = std::move(contents.special_files);
  for (const std::string& name : contents.files) {
    const fs::path file = fs::path(path) / name;
    if (has_pgn_ending(name) || (has_archive_ending(name) && holds_pgn(file))) {
      files.push_back(file);
    } else {
      skipped.push_back(name);
    }
  }
  std::ranges::sort(files);
  skipped.insert(skipped.end(), contents.hidden.begin(), contents.hidden.end());
  // Names such as "games.pgn.txt" come first, since their games are the likeliest to be missed.
  std::ranges::sort(skipped, {}, [](const std::string& name) {
    return std::pair<bool, std::string_view>(::strcasestr(name.c_str(), "pgn") == nullptr, name);
  });
  const std::string names = first_of(skipped, kMaxNamed, ", ");
  if (files.empty()) {
    throw Error(path + ": has no .pgn file" + (skipped.empty() ? "" : ", only " + names),
                "name the files themselves, or their folder");
  }
  if (!skipped.empty()) {
    warning(
        fmt::format("{}: these are hidden or not .pgn files, and are skipped: {}\n"
                    "  fix: if one holds games, name it too",
                    path, names));
  }
  return files;
}

}  // namespace tabiya::leela
