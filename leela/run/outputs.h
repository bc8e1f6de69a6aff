#pragma once

// The owner of a command's outputs. Every write and delete of a path that the user names goes
// through it, and it applies one rule:
//
//   - An existing file is replaced only if the same run wrote it, or --overwrite was given.
//   - An input, or a part of a checkpoint, is never replaced or deleted.
//
// A file is written under a hidden name, and then renamed. That rename cannot replace a file which
// has appeared since the check. Every refusal and failure is an Error.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/io/temporary.h"
#include "tabiya/leela/util/folder_lock.h"

namespace tabiya::leela {

struct Config;
struct ProviderSpec;
class RunLedger;

/// The absolute path without links, dots or a final slash. It need not exist.
std::filesystem::path resolved_path(const std::filesystem::path& path);

/// One file is named for two outputs, which is bad usage whatever the disk holds.
class DuplicateOutput : public Error {
 public:
  using Error::Error;
};

/// Threads may call check() and write() at once. Where a function takes a run's ledger, that run's
/// own files may be replaced, and the new file is recorded as one of them.
class OutputOwner {
 public:
  enum class Existing : uint8_t {
    kRefuse,     ///< The refusal suggests --overwrite.
    kRefuseAll,  ///< No flag allows it, as for the nets that a run exports by itself.
    kOverwrite,
  };
  /// It writes the file of the given path, which has the output's name and lies in a hidden folder.
  using Writer = std::function<void(const std::filesystem::path&)>;

  explicit OutputOwner(Existing existing) : existing_(existing) {}

  // Inputs. A path that does not exist is ignored. Each throws if a claimed output is among them.

  void add_input(const std::filesystem::path& file);
  /// Adds the games and tars under a folder.
  void add_games(const std::filesystem::path& folder);
  /// Adds the files in a list of folders, which colons or commas separate.
  void add_tablebases(std::string_view folders);
  /// Adds the config's file, and all games, tablebases, nets and batch files that it names.
  void add_inputs(const Config& config);

  /// Call it before the work for each single output. It throws unless the file may and can be
  /// written, and differs from those claimed before. It removes what killed commands left there.
  void claim(const std::filesystem::path& file, const RunLedger* run = nullptr);
  /// The same for a file whose contents are kept and added to, such as a log. It may exist if it
  /// holds text.
  void claim_for_update(const std::filesystem::path& file);
  /// Call it before the work for an output folder, which stays locked while this object lives.
  void lock(const std::filesystem::path& folder);
  /// Throws unless the file may be written. Returns whether that would replace something.
  bool check(const std::filesystem::path& file, const RunLedger* run = nullptr) const;
  /// Throws if no flag could allow the file to be changed.
  void refuse_protected(const std::filesystem::path& file) const;

  void write(const std::filesystem::path& file, std::string_view bytes) const;
  void write(const std::filesystem::path& file, const Writer& writer,
             RunLedger* run = nullptr) const;

  /// For a result that is made bit by bit, or has many files: checks `file`, and returns the hidden
  /// path to write in its place. Nothing shows until commit(), and without that nothing is left.
  std::filesystem::path stage(const std::filesystem::path& file);
  /// Moves that staged file into place, or all of them in the order of their staging. One that was
  /// not written is passed over.
  void commit(const std::filesystem::path& file);
  void commit();
  /// Whether commit() would replace a file.
  bool would_replace() const;

  /// Gives the finished folder `hidden` the name `folder`. If that exists, it may hold nothing but
  /// `old_names`, and the two are swapped in one step.
  void replace_folder(const std::filesystem::path& folder, const std::filesystem::path& hidden,
                      const std::vector<std::string>& old_names) const;
  /// Throws unless that could be done.
  void check_folder(const std::filesystem::path& folder,
                    const std::vector<std::string>& old_names) const;

  /// Deletes a file that the command has written, or was told to delete.
  void remove(const std::filesystem::path& file) const;

 private:
  using FileId = std::pair<uint64_t, uint64_t>;
  struct Staged {
    std::filesystem::path file;
    std::filesystem::path hidden;
  };

  void add_games(const ProviderSpec& provider);
  void add_claim(const std::filesystem::path& file);
  void check_claims() const;
  bool is_input(const std::filesystem::path& file) const;
  void prove(const std::filesystem::path& file, const std::filesystem::path& contents) const;
  bool is_proven(const std::filesystem::path& file) const;
  IfExists checked_mode(const std::filesystem::path& file, const RunLedger* run) const;
  bool move(const Staged& staged) const;

  Existing existing_;
  mutable std::mutex mutex_;
  // Inputs may be millions, so they are looked at only once an output is found to exist.
  mutable std::vector<std::filesystem::path> unread_inputs_;
  mutable std::vector<std::function<std::vector<std::filesystem::path>()>> unread_games_;
  mutable std::set<FileId> inputs_;
  /// These two are keyed by the resolved path.
  std::map<std::filesystem::path, std::filesystem::path> claims_;
  std::map<std::filesystem::path, FolderLock> locks_;
  std::set<std::filesystem::path> updated_;
  /// The checksums of files that this object has written, and of a run's claimed files, since the
  /// checkpoint that proves one of those may be deleted before it is replaced.
  mutable std::map<std::filesystem::path, std::string> proven_;
  std::vector<std::filesystem::path> locked_folders_;   ///< The paths as the caller gave them.
  std::map<std::filesystem::path, Temporary> staging_;  ///< Keyed by the folder that holds it.
  std::vector<Staged> staged_;
};

}  // namespace tabiya::leela
