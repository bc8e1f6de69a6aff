#pragma once

#include <filesystem>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include "tabiya/leela/games/pgn/import.h"
#include "tabiya/leela/games/tar_writer.h"
#include "tabiya/leela/games/walk.h"
#include "tabiya/leela/run/outputs.h"
#include "tabiya/leela/train/listener.h"

namespace tabiya::leela {

struct PackOptions {
  int64_t games_per_pack = 1000;
  std::string prefix = "games";
};

/// Puts games into numbered tars, which are staged in `outputs` until the caller commits them.
class Packs {
 public:
  /// Throws an Error if the first one may not be written.
  Packs(OutputOwner& outputs, std::filesystem::path folder, PackOptions options = {});

  void add_games(GameWalk& walk);
  /// Converts the games, and warns of the first faults. Pass the result to require_converted().
  ImportCounts add_pgn(const ImportSpec& spec, RunListener& listener,
                       const std::function<void(const ImportCounts&)>& progress);
  /// Adds one gzipped game. Call finish() after the last.
  void add(const std::string& name, std::string_view bytes);
  void finish();

  const std::vector<std::string>& files() const { return packs_; }
  /// Warns of later packs that an earlier command has left.
  void warn_of_leftovers(RunListener& listener) const;

 private:
  void close_pack();
  std::filesystem::path next_pack() const;

  OutputOwner& outputs_;
  std::filesystem::path folder_;
  PackOptions options_;
  std::vector<std::string> packs_;
  std::unique_ptr<TarWriter> tar_;
  std::future<void> syncing_;  ///< Syncs the previous tar.
  int64_t games_ = 0;
};

/// Throws an Error if a file could not be read to its end, or if there is no game.
void require_converted(const ImportSpec& spec, const ImportCounts& counts, RunListener& listener);

/// The games of PGN files, in a temporary folder that is removed with this object.
class ConvertedPgn {
 public:
  /// Throws as require_converted() does.
  ConvertedPgn(const ImportSpec& spec, RunListener& listener,
               const std::function<void(const ImportCounts&)>& progress);

  std::filesystem::path folder() const { return temporary_.path() / "games"; }
  const ImportCounts& counts() const { return counts_; }

 private:
  Temporary temporary_;
  ImportCounts counts_;
};

/// Lists why games were skipped, as in "duplicate: 3, other variant: 1".
std::string skip_reasons(const ImportCounts& counts);

}  // namespace tabiya::leela
