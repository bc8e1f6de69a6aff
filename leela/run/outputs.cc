#include "tabiya/leela/run/outputs.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <fstream>
#include <optional>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/checkpoint/manifest.h"
#include "tabiya/leela/config/config.h"
#include "tabiya/leela/loader/selection.h"
#include "tabiya/leela/run/ledger.h"
#include "tabiya/leela/util/checksum.h"
#include "tabiya/leela/util/folders.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

/// Links are followed, so every name of a file gives the same result.
std::optional<std::pair<uint64_t, uint64_t>> id_of(const fs::path& file) {
  struct stat status = {};
  if (::stat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return std::pair<uint64_t, uint64_t>(status.st_dev, status.st_ino);
}

/// A broken link counts.
bool is_taken(const fs::path& path) {
  std::error_code missing;
  return fs::exists(fs::symlink_status(path, missing));
}

/// A folder that has a step's name may be a checkpoint that a run is about to write.
bool is_checkpoint_part(const fs::path& file) {
  if (!is_checkpoint_file(file.filename().native())) return false;
  const fs::path folder = file.parent_path();
  const std::string name = folder.filename();
  const bool is_step = !name.empty() && name.find_first_not_of("0123456789") == std::string::npos;
  return is_taken(folder / kManifestName) ||
         (is_step && is_taken(folder.parent_path() / RunLedger::kFileName));
}

std::vector<fs::path> games_of(const ProviderSpec& provider) {
  const auto ignore = [](const std::string&) {};
  const LoaderOptions quiet = {.notice = ignore, .warning = ignore};
  FolderScan scan;
  try {
    scan =
        provider.selection ? select_files(provider, quiet) : scan_folder(provider.directory, quiet);
  } catch (const Error&) {
    return {};  // There are no games, which is for the loader to report.
  }
  std::vector<fs::path> files;
  files.reserve(scan.sources.size());
  for (const std::string& name : scan.sources) files.push_back(fs::path(provider.directory) / name);
  return files;
}

bool holds_binary_data(const fs::path& file) {
  std::array<char, 4096> start{};
  const auto size = std::ifstream(file, std::ios::binary).read(start.data(), start.size()).gcount();
  return std::find(start.begin(), start.begin() + size, '\0') != start.begin() + size;
}

}  // namespace

fs::path resolved_path(const fs::path& path) {
  std::error_code code;
  const fs::path real = fs::weakly_canonical(fs::absolute(path, code), code);
  if (code) return path;
  return real.has_filename() ? real : real.parent_path();
}

void OutputOwner::add_input(const fs::path& file) {
  unread_inputs_.push_back(file);
  check_claims();
}

void OutputOwner::add_games(const fs::path& folder) { add_games(ProviderSpec{folder}); }

void OutputOwner::add_games(const ProviderSpec& provider) {
  unread_games_.emplace_back([provider] { return games_of(provider); });
  check_claims();
}

void OutputOwner::add_tablebases(std::string_view folders) {
  while (!folders.empty()) {
    const size_t end = std::min(folders.find_first_of(":,"), folders.size());
    std::error_code missing;  // The rescorer reports that.
    for (fs::directory_iterator entry(folders.substr(0, end), missing), last; entry != last;
         entry.increment(missing)) {
      const std::string ending = entry->path().extension();
      if (ending == ".rtbw" || ending == ".rtbz" || ending == ".cp4")
        unread_inputs_.push_back(entry->path());
    }
    folders.remove_prefix(std::min(end + 1, folders.size()));
  }
  check_claims();
}

void OutputOwner::add_inputs(const Config& config) {
  add_input(config.training.initial_weights);
  for (const std::string& file : files_read_while_training(config)) add_input(file);
  for (const StageSpec& stage : config.loader.stages) {
    if (const auto* provider = std::get_if<ProviderSpec>(&stage.kind)) add_games(*provider);
    if (const auto* rescorer = std::get_if<RescorerSpec>(&stage.kind)) {
      add_tablebases(rescorer->syzygy_paths);
      add_tablebases(rescorer->gaviota_paths);
    }
  }
}

void OutputOwner::claim(const fs::path& file, const RunLedger* run) {
  if (check(file, run) && run != nullptr && id_of(file)) prove(file, file);
  require_writable(file.parent_path());
  add_claim(file);
  remove_stale_temporaries(file.parent_path());
}

void OutputOwner::claim_for_update(const fs::path& file) {
  refuse_protected(file);
  if (id_of(file) && holds_binary_data(file)) {
    throw Error(file.string() + ": holds something other than text, so nothing is added to it",
                "name another file");
  }
  if (updated_.insert(file).second) add_claim(file);
  remove_stale_temporaries(file.parent_path());
}

void OutputOwner::add_claim(const fs::path& file) {
  if (claims_.emplace(resolved_path(file), file).second) return;
  throw DuplicateOutput(file.string() + ": is named for two outputs", "give each its own name");
}

void OutputOwner::check_claims() const {
  for (const auto& [real, file] : claims_) refuse_protected(file);
}

void OutputOwner::lock(const fs::path& folder) {
  if (std::error_code missing; fs::exists(folder, missing) && !fs::is_directory(folder, missing)) {
    throw Error(folder.string() + ": is a file", "name a folder");
  }
  locks_.try_emplace(resolved_path(folder), folder, FolderLock::Use::kOutput);
  locked_folders_.push_back(folder);
}

void OutputOwner::refuse_protected(const fs::path& file) const {
  const bool exists = is_taken(file);
  if (is_checkpoint_part(file) || (exists && is_checkpoint_part(resolved_path(file)))) {
    throw Error(file.string() + ": is the name of a part of a checkpoint",
                "write to another folder");
  }
  if (file.filename().native().starts_with(".tabiya-")) {
    throw Error(file.string() + ": is a name that tabiya keeps for itself", "name another output");
  }
  if (exists && is_input(file)) {
    throw Error(file.string() + ": is an input, and inputs are never changed",
                "name another output");
  }
}

bool OutputOwner::is_input(const fs::path& file) const {
  const std::optional<FileId> id = id_of(file);
  if (!id) return false;
  const std::scoped_lock lock(mutex_);
  if (kind_of_file(resolved_path(file).filename().native()) == FileKind::kSource) {
    for (const auto& list : std::exchange(unread_games_, {}))
      std::ranges::move(list(), std::back_inserter(unread_inputs_));
  }
  for (const fs::path& input : std::exchange(unread_inputs_, {})) {
    if (const std::optional<FileId> input_id = id_of(input)) inputs_.insert(*input_id);
  }
  return inputs_.contains(*id);
}

bool OutputOwner::check(const fs::path& file, const RunLedger* run) const {
  refuse_protected(file);
  require_file_name(file);
  if (!is_taken(file)) return false;
  if (existing_ == Existing::kOverwrite || updated_.contains(file)) return true;
  if (run != nullptr && run->has_written(file)) return true;
  if (is_proven(file)) return true;
  throw Error(file.string() + (run == nullptr ? ": already exists"
                                              : ": already exists, and this run did not write it"),
              existing_ == Existing::kRefuse
                  ? "name another output, or add --overwrite"
                  : "move it away, or give this run another name for it");
}

void OutputOwner::prove(const fs::path& file, const fs::path& contents) const {
  std::string checksum = file_checksum(contents);
  const std::scoped_lock lock(mutex_);
  proven_[file] = std::move(checksum);
}

bool OutputOwner::is_proven(const fs::path& file) const {
  const std::scoped_lock lock(mutex_);
  const auto found = proven_.find(file);
  return found != proven_.end() && id_of(file) && found->second == file_checksum(file);
}

IfExists OutputOwner::checked_mode(const fs::path& file, const RunLedger* run) const {
  return check(file, run) ? IfExists::kReplace : IfExists::kFail;
}

void OutputOwner::write(const fs::path& file, std::string_view bytes) const {
  check(file);
  Temporary temporary(file, Temporary::Kind::kFile);
  temporary.append(bytes);
  temporary.commit(checked_mode(file, nullptr));
}

void OutputOwner::write(const fs::path& file, const Writer& writer, RunLedger* run) const {
  refuse_protected(file);
  require_file_name(file);
  const Temporary folder(file, Temporary::Kind::kFolder);
  const fs::path hidden = folder.path() / file.filename();
  try {
    writer(hidden);
  } catch (const Error& error) {
    throw Error(without_temporaries(error.what()));
  }
  const IfExists mode = checked_mode(file, run);
  // The record comes first, so that a kill cannot leave a file which the run does not know.
  run != nullptr ? run->record(hidden) : prove(file, hidden);
  move_into_place(hidden, file, mode);
}

fs::path OutputOwner::stage(const fs::path& file) {
  check(file);
  const std::scoped_lock lock(mutex_);
  // One hidden folder serves all of an output folder, whose subfolders then appear only at the end.
  fs::path root = file.parent_path();
  fs::path name = file.filename();
  for (const fs::path& folder : locked_folders_) {
    const fs::path within = file.lexically_relative(folder);
    if (within.empty() || std::ranges::count(within, "..") > 0) continue;
    root = folder;
    name = within;
  }
  const Temporary& staging =
      staging_.try_emplace(root, root / name.filename(), Temporary::Kind::kFolder).first->second;
  return staged_.emplace_back(Staged{file, staging.path() / name}).hidden;
}

bool OutputOwner::move(const Staged& staged) const {
  if (!is_taken(staged.hidden)) return false;
  move_without_sync(staged.hidden, staged.file, checked_mode(staged.file, nullptr));
  return true;
}

void OutputOwner::commit(const fs::path& file) {
  const auto staged = std::ranges::find(staged_, file, &Staged::file);
  if (staged == staged_.end()) return;
  if (move(*staged)) sync_folder_of(file);
  staged_.erase(staged);
}

void OutputOwner::commit() {
  for (const Staged& staged : staged_) check(staged.file);
  std::map<fs::path, fs::path> last_in_folder;
  for (const Staged& staged : staged_) {
    if (move(staged)) last_in_folder[staged.file.parent_path()] = staged.file;
  }
  for (const auto& [folder, file] : last_in_folder) sync_folder_of(file);
  staged_.clear();
  staging_.clear();
}

bool OutputOwner::would_replace() const {
  return std::ranges::any_of(staged_, is_taken, &Staged::file);
}

void OutputOwner::check_folder(const fs::path& folder,
                               const std::vector<std::string>& old_names) const {
  for (const std::string& name : entry_names(folder)) {
    refuse_protected(folder / name);
    if (std::ranges::count(old_names, name) > 0) continue;
    throw Error((folder / name).string() + ": is in the way, and this command did not write it",
                "move it out of that folder, or name another output");
  }
}

void OutputOwner::replace_folder(const fs::path& folder, const fs::path& hidden,
                                 const std::vector<std::string>& old_names) const {
  check_folder(folder, old_names);
  if (!is_taken(folder)) return move_into_place(hidden, folder, IfExists::kReplace);
  if (::renameat2(AT_FDCWD, hidden.c_str(), AT_FDCWD, folder.c_str(), RENAME_EXCHANGE) == 0) {
    sync_folder_of(folder);
    std::error_code ignored;  // What is left goes with the temporary folder that `hidden` is in.
    fs::remove_all(hidden, ignored);
    return;
  }
  if (errno != EINVAL && errno != ENOSYS) fail_on_file(folder, "replace", errno);
  // NFS cannot exchange two names. A kill may then leave no folder, but never a part of one.
  const Temporary old(folder, Temporary::Kind::kFolder);
  move_without_sync(folder, old.path() / "old", IfExists::kReplace);
  move_into_place(hidden, folder, IfExists::kReplace);
}

void OutputOwner::remove(const fs::path& file) const {
  refuse_protected(file);
  std::error_code code;
  fs::remove(file, code);
  require_success(code, file, "delete");
}

}  // namespace tabiya::leela
