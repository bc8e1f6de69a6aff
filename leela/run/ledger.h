#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "tabiya/leela/config/config.h"

namespace tabiya::leela {

/// A run's identity, and the files that it has written outside its folder, each by its name and
/// checksum. ARCHITECTURE.md has the format. It needs no lock, and any thread may call it.
class RunLedger {
 public:
  static constexpr std::string_view kFileName = ".tabiya-outputs";

  /// A run that this one was copied or migrated from, and that still has checkpoints.
  struct Original {
    std::filesystem::path folder;
    std::string id;
    int64_t step = 0;             ///< The step of its latest checkpoint.
    std::set<std::string> lines;  ///< The lines of its ledger.
  };

  /// Reads the ledger in the config's checkpoint folder, or begins one in memory. Throws an Error
  /// if its format is newer than ours. The config must outlive it.
  explicit RunLedger(const Config& config);

  const std::string& id() const { return id_; }
  /// The absolute path of the run's folder.
  const std::filesystem::path& home() const { return home_; }
  /// Whether the run has this identity, or had it before it was copied.
  bool has_or_had(const std::string& id) const;
  /// Whether the run has checkpoints from before its ledger, and so files that are not listed.
  bool is_inherited() const { return inherited_at_.has_value(); }

  /// Whether the run wrote these bytes under this name. For an inherited run, a file that holds
  /// the weights of one of its checkpoints counts too.
  bool has_written(const std::filesystem::path& file) const;
  /// Whether it is a net that an inherited run may have written before its ledger, though no
  /// checkpoint is left to prove that.
  bool may_have_written(const std::filesystem::path& file) const;

  /// The original that uses this very net or metric's folder, and not a copy of it, or null. Of
  /// several, it is the one with the latest step.
  const Original* original_of_net(const std::filesystem::path& file) const;
  const Original* original_of_metrics(const std::filesystem::path& folder,
                                      const std::string& owner_id) const;

  // The functions below write the ledger's file. If that fails, the changes wait in memory.

  /// The run has a checkpoint from now on. If all are deleted later, a new run begins there.
  void note_checkpoint();
  /// Adds a file, or a hidden copy that is about to take its place under the same name.
  void record(const std::filesystem::path& file);
  /// Notes that the run writes nets or a metric in this folder.
  void note_folder(const std::filesystem::path& folder);
  /// Writes this ledger for a run that has just been migrated into `folder`, which then counts as
  /// a copy. Throws an Error if that fails.
  void copy_to(const std::filesystem::path& folder) const;
  /// For a run that starts over: it keeps its identity, and has written no file.
  void forget_files();

 private:
  enum class Match : uint8_t { kSame, kDifferent, kUnknown };
  Match compare_with_checkpoints(const std::filesystem::path& file) const;
  void follow_move(const std::filesystem::path& former_home);
  void find_originals();
  std::string text() const;
  void add_line(const std::string& line);
  void flush();

  const Config& config_;
  std::filesystem::path file_;
  std::filesystem::path home_;
  std::string id_;
  std::vector<Original> originals_;
  /// When the ledger of an inherited run was begun, in seconds since 1970.
  std::optional<int64_t> inherited_at_;
  bool is_migrated_ = false;

  mutable std::mutex mutex_;
  std::set<std::string> lines_;  ///< The file's lines after the header.
  std::string unwritten_;
  bool is_stored_ = false;
  bool replaces_file_ = false;
};

/// What a run reads at each start, apart from games: its config, and the nets and batch files in
/// it.
std::vector<std::string> files_read_while_training(const Config& config);

}  // namespace tabiya::leela
