#include "tabiya/leela/loader/inputs.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "tabiya/leela/games/tar_index.h"
#include "tabiya/leela/loader/scan.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

void check_named_file(const std::string& path) {
  if (has_ending(path, ".bz2") && !has_archive_ending(path)) {
    throw Error(
        path + ": .bz2 packs are not read",
        "unpack it with lczero-training's scripts/unpack.py; `tabiya data pack` makes tars");
  }
}

void leave_out(const fs::path& output, const fs::path& folder, std::vector<std::string>& names,
               const LoaderOptions& messages) {
  std::error_code unknown;
  const fs::path within = fs::relative(fs::absolute(output), fs::absolute(folder), unknown);
  if (within.empty()) return;
  const std::string prefix = within / "";
  if (std::erase_if(names, [&](const std::string& name) { return name.starts_with(prefix); }) > 0) {
    messages.notice(output.string() + ": is the output, so its files are not taken as input");
  }
}

/// The folder that a file's name is relative to.
fs::path root_of(const InputFile& file) {
  std::error_code unknown;
  const fs::path named = fs::absolute(file.argument);
  return fs::weakly_canonical(file.path == file.argument ? named.parent_path() : named, unknown);
}

fs::path output_name(std::string name) {
  if (has_packed_ending(name))
    name.replace(name.size() - archive_ending_length(name), name.npos, ".tar");
  return name;
}

int64_t count_games(const InputFile& file) {
  if (!file.is_tar()) return 1;
  if (!file.is_packed()) return std::ssize(index_tar(file.path, tar_index_cache()).members);
  int64_t games = 0;
  read_packed_games(file.path, [&](const std::string&, std::string&&, int64_t) { ++games; });
  return games;
}

}  // namespace

std::vector<InputFile> find_inputs(const std::vector<std::string>& paths,
                                   const LoaderOptions& messages, const fs::path& output) {
  std::vector<InputFile> files;
  std::vector<std::pair<std::string, FolderScan>> scans;
  for (const std::string& path : paths) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (error) throw Error(path + ": cannot read: " + error.message(), "check the path");
    if (fs::is_directory(status)) {
      FolderScan& scan = scans.emplace_back(path, scan_folder(path, messages)).second;
      if (!scan.packed_archives.empty()) {
        std::ranges::move(std::exchange(scan.packed_archives, {}),
                          std::back_inserter(scan.sources));
        sort_by_age(scan.sources, path);
      }
      if (!output.empty()) leave_out(output, path, scan.sources, messages);
      for (const std::string& name : scan.sources)
        files.push_back({fs::path(path) / name, output_name(name), path});
    } else if (fs::is_regular_file(status)) {
      check_named_file(path);
      files.push_back({path, output_name(fs::path(path).filename()), path});
    } else {
      throw Error(path + ": is neither a file nor a folder", "save the games to a file first");
    }
  }
  if (files.empty()) refuse_folder_without_games(scans.at(0).first, scans.at(0).second);
  for (const auto& [folder, scan] : scans) tell_of_skipped_files(folder, scan, messages);
  if (paths.size() == 1) return files;

  std::map<fs::path, fs::path> real_folders;
  std::set<std::string> seen;
  std::erase_if(files, [&](const InputFile& file) {
    const fs::path folder = fs::absolute(file.path).parent_path();
    if (!real_folders.contains(folder)) real_folders[folder] = fs::weakly_canonical(folder);
    return !seen.insert(real_folders[folder] / file.path.filename()).second;
  });
  seen.clear();
  if (std::ranges::all_of(files,
                          [&](const InputFile& file) { return seen.insert(file.name).second; })) {
    return files;
  }
  for (InputFile& file : files) file.name = root_of(file).filename() / file.name;
  return files;
}

std::vector<InputFile> oldest_first(std::vector<InputFile> files) {
  std::vector<std::string> paths;
  std::map<std::string, InputFile> by_path;
  for (InputFile& file : files) {
    paths.push_back(file.path);
    by_path.emplace(paths.back(), std::move(file));
  }
  sort_by_age(paths, "");
  for (size_t i = 0; i < paths.size(); ++i) files[i] = std::move(by_path.at(paths[i]));
  return files;
}

std::vector<InputFile> files_in_window(std::vector<InputFile> files, int64_t games) {
  files = oldest_first(std::move(files));
  auto first = files.end();
  while (first != files.begin() && games > 0) {
    --first;
    games -= count_games(*first);
  }
  return {first, files.end()};
}

}  // namespace tabiya::leela
