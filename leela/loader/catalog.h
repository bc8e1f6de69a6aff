#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "tabiya/engine/tensor/random.h"
#include "tabiya/leela/games/tar_index.h"
#include "tabiya/leela/loader/missing_files.h"
#include "tabiya/leela/loader/position.h"
#include "tabiya/leela/loader/watcher.h"
#include "tabiya/leela/util/workers.h"

namespace tabiya::leela {

/// The changes in a folder since the last refresh.
struct FolderNews {
  struct Arrival {
    uint32_t source = 0;
    uint32_t first = 0;  ///< The index of its first new game, which is above 0 if a tar has grown.
    uint32_t end = 0;
  };

  std::vector<Arrival> arrivals;
  std::set<uint32_t> rewritten;  ///< Sources that have moved, or whose games may differ.
  std::set<uint32_t> replaced;   ///< Files whose games are gone. The new contents are an arrival.

  bool empty() const { return arrivals.empty() && rewritten.empty() && replaced.empty(); }
};

/// The sources of one folder, and where their games are. Those of the first scan come oldest first,
/// and the rest as they arrive. It keeps no file open.
class Catalog {
 public:
  /// Counts and times since the last take_tally().
  struct Tally {
    int64_t files = 0;
    int64_t skipped_files = 0;
    double scan_seconds = 0;
    double index_seconds = 0;
  };

  /// Throws an Error if the folder is missing, or has no games and is not to be waited for.
  Catalog(const ProviderSpec& spec, const LoaderOptions& options, Workers& workers);

  FolderNews refresh();
  /// Whether was_replaced() has found something for refresh() to report.
  bool has_news() const { return !news_.empty(); }
  Tally take_tally() { return std::exchange(tally_, {}); }

  const std::filesystem::path& folder() const { return folder_; }
  uint32_t size() const { return static_cast<uint32_t>(sources_.size()); }
  /// Returns the source's path relative to the folder.
  const std::string& name(uint32_t source) const { return sources_[source].name; }
  std::optional<uint32_t> find(const std::string& name) const;
  /// A hash of where a tar's games lie in it. It is 0 for a loose game, and until a tar is indexed.
  uint64_t digest(uint32_t source) const;
  bool is_replaced(uint32_t source) const { return sources_[source].is_replaced; }
  /// Whether the file of a game that failed to read has been replaced since it had this stamp. It
  /// checks a tar that has changed, since the watcher may not do so for a minute.
  bool was_replaced(GameId game, FileStamp stamp);

  /// The first call for a tar indexes it, and may throw Interrupted.
  uint32_t count_games(uint32_t source);
  /// Returns the source's first game that is used. A selection may begin inside the oldest tar.
  uint32_t first_game(uint32_t source) const { return source == 0 ? games_left_out_ : 0; }
  /// Visits the sources from the newest back, and indexes tars ahead on all threads. `visit`
  /// returns how many more games it wants.
  void each_source_backwards(FunctionRef<int64_t(uint32_t source)> visit);

  /// A tar's index is dropped when the last of its games that were held is released.
  void hold(GameId game);
  void release(GameId game);
  void drop_index_unless_held(uint32_t source);
  /// Reports that a game's contents were bad, perhaps because its file was still being written.
  void doubt(GameId game, FileStamp stamp);

  GameLocation locate(GameId game);
  /// A key for the game that stays the same when files are added or the folder is moved.
  RandomKey split(RandomKey key, GameId game) const;
  /// Returns the game's file and member name for a message. It walks the tar, since members' names
  /// are not kept.
  std::string describe(GameId game);

 private:
  struct Tar {
    TarIndex index;  ///< Its members may have been dropped.
    uint32_t count = 0;
    uint64_t digest = 0;
    int64_t holders = 0;
    bool was_warned_of = false;
  };
  struct Source {
    std::string name;
    uint64_t name_hash = 0;
    std::unique_ptr<Tar> tar;  ///< It is null until the tar is indexed.
    int64_t known_since = 0;   ///< Contents that were modified later are not the ones first found.
    bool is_replaced = false;
  };

  /// Adds a source, which replaces any source of the same name.
  uint32_t add(std::string name, int64_t known_since);
  void keep_newest(const FileSelection& selection);
  void skip(const FolderScan& scan);
  Job<TarIndex> start_indexing(const std::string& name);
  TarIndex read_index(const std::string& name);
  void adopt(uint32_t source, TarIndex index);
  /// Makes that name find the source, in place of any other.
  void assign_name(uint32_t source, std::string name);
  std::optional<uint32_t> find_hash(uint64_t name_hash) const;
  void note(const Watcher::Sighting& sighting);
  void note(Watcher::Departure departure);
  void note(Watcher::RescanEnded);
  /// The source whose file has been moved to the sighting's name, if there is one.
  std::optional<uint32_t> origin_of(const Watcher::Sighting& sighting);
  void note_tar(const Watcher::Sighting& sighting, std::optional<uint32_t> known);

  std::filesystem::path folder_;
  const LoaderOptions& options_;
  Workers& workers_;
  std::unique_ptr<Watcher> watcher_;
  std::deque<Watcher::Event> events_;
  /// The files that left since the last rescan, and before it. Earlier ones count as deleted.
  std::array<MissingFiles, 2> departed_;
  FolderNews news_;
  std::deque<Source> sources_;
  std::unordered_map<uint64_t, uint32_t> by_name_hash_;
  uint32_t games_left_out_ = 0;
  Tally tally_;
  size_t named_others_ = 0;
  size_t named_packed_archives_ = 0;
};

}  // namespace tabiya::leela
