#include "tabiya/leela/loader/inputs.h"

#include <algorithm>
#include <map>
#include <set>

#include "tabiya/leela/games/tar_index.h"
#include "tabiya/leela/loader/scan.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

void check_named_file(const std::string& path) {
  if (kind_of_file(path) == FileKind::kZippedTar) {
    throw Error(path + ": zipped tars are not read", "unzip it with gunzip, which leaves a .tar");
  }
  if (has_ending(path, ".bz2")) {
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

bool is_pgn_name(const fs::path& path) {
  return !path.filename().native().starts_with('.') && has_pgn_ending(path.native());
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
      scans.emplace_back(path, scan_folder(path, messages));
      if (!output.empty()) leave_out(output, path, scans.back().second.sources, messages);
      for (const std::string& name : scans.back().second.sources) {
        files.push_back({fs::path(path) / name, name, path});
      }
    } else if (fs::is_regular_file(status)) {
      check_named_file(path);
      files.push_back({path, fs::path(path).filename(), path});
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
    games -= first->is_tar() ? std::ssize(index_tar(first->path, tar_index_cache()).members) : 1;
  }
  return {first, files.end()};
}

std::vector<std::string> find_pgn_files(const std::string& path) {
  std::error_code error;
  if (path == "-") return {path};
  const bool is_folder = fs::is_directory(fs::status(path, error));
  std::vector<std::string> files;
  if (is_folder) {
    for (fs::recursive_directory_iterator entry(path, error), end; !error && entry != end;
         entry.increment(error)) {
      if (is_pgn_name(entry->path())) files.push_back(entry->path());
    }
  }
  if (error) throw Error(path + ": cannot read: " + error.message(), "check the path");
  if (!is_folder) return {path};
  if (files.empty()) throw Error(path + ": has no .pgn file", "name the files, or their folder");
  std::ranges::sort(files);
  return files;
}

}  // namespace tabiya::leela
