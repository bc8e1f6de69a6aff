#pragma once

// People's games in the order of their dates, with the newest kept out of training. ARCHITECTURE.md
// has the folder's layout.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tabiya/leela/games/pgn/import.h"
#include "tabiya/leela/games/walk.h"
#include "tabiya/leela/spec/loader_spec.h"
#include "tabiya/leela/train/listener.h"

namespace tabiya::leela {

/// A folder of such games. Its tars have the number of games in their names, so a config that names
/// them shows whether games have been added since, and a loader then starts afresh.
struct DatedGames {
  /// The names of the tars for training start with this.
  static constexpr const char* kTrainingPrefix = "games-";

  std::filesystem::path folder;
  int64_t count = 0;  ///< All games.
  bool has_selection = false;

  /// Returns nothing for a folder of any other kind.
  static std::optional<DatedGames> in(const std::filesystem::path& folder);
  /// Returns the games that this loader holds out, if they are of this kind.
  static std::optional<DatedGames> of(const LoaderSpec& loader);

  std::string held_out_name() const;
  std::string selection_name() const;
  std::vector<InputFile> training_files() const;
  std::vector<InputFile> held_out_files() const;
  std::vector<InputFile> selection_files() const;
  /// About how many of the games are in training_files().
  int64_t training_count() const;
};

/// Converts PGN into the new folder `folder`. A single game is not held out. If `earlier` is
/// given, none of the games that it has for training is held out, and the result is nothing unless
/// all of its games are among the new ones. Throws as require_converted() does.
std::optional<ImportCounts> convert_by_date(
    const ImportSpec& spec, const std::filesystem::path& folder,
    const std::optional<DatedGames>& earlier, RunListener& listener,
    const std::function<void(const ImportCounts&)>& progress);

}  // namespace tabiya::leela
