#pragma once

// Tools that choose among games and rewrite them. One that writes into a folder locks it and
// commits its files, and for it a walk without a good game is an Error.

#include <array>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tabiya/leela/games/rescoring/plain_text.h"
#include "tabiya/leela/games/rescoring/rescorer.h"
#include "tabiya/leela/games/walk.h"
#include "tabiya/leela/run/outputs.h"
#include "tabiya/leela/train/listener.h"

namespace tabiya::leela {

/// Writes each game as a file of its own.
void unpack_games(GameWalk& walk, OutputOwner& outputs, const std::filesystem::path& folder);

/// Copies the games in which some record's planes start with `planes`. Returns the new files.
std::set<std::string> filter_games(GameWalk& walk, OutputOwner& outputs,
                                   const std::filesystem::path& folder,
                                   const std::vector<uint64_t>& planes);

/// The subfolders that a split writes.
inline constexpr std::array kSplitShares = {"train", "test"};
struct SplitOptions {
  uint64_t train_percent = 90;
  bool by_id = false;  ///< Deal by the number in a game's name, and not by its moves.
};
/// Returns the number of games in each share.
std::array<int64_t, 2> split_games(GameWalk& walk, OutputOwner& outputs,
                                   const std::filesystem::path& folder,
                                   const SplitOptions& options);

struct RescoreJob {
  uint32_t version = 6;
  bool drops_placeholders = false;
  /// The games whose policies replace those of the same lines, if there are any.
  GameWalk* substitutions = nullptr;
  std::optional<std::string> plain_text_file;
  PlainTextOptions plain_text;
};
/// Keeps the games' names. Returns how many of the games were V7 already.
int64_t rescore_games(GameWalk& walk, OutputOwner& outputs, const std::filesystem::path& folder,
                      const Rescorer& rescorer, const RescoreJob& job, RunListener& listener);

/// Reads one game's file, which may be empty, and rescores it. A bad game is an Error.
Game rescored_game(const std::filesystem::path& input, const Rescorer& rescorer);

/// Returns a gzipped game in that record version. V7 needs the fields of V7.
std::string game_file(Game game, uint32_t version);

/// Returns the files that are older than the newest `window` games, oldest first, and deletes
/// nothing. Only good games fill the window, and a file that is not all good games is never listed.
std::vector<std::string> files_to_prune(std::vector<InputFile> files, int64_t window,
                                        const WalkOptions& options, RunListener& listener);

/// Counts White's wins, the draws and Black's wins. A tar has a row of its own, and the loose games
/// of a folder share one.
using ResultRows = std::vector<std::pair<std::string, std::array<int64_t, 3>>>;
ResultRows count_results(GameWalk& walk);

/// Whether the record has the start position, with no moves before it.
bool is_start_position(const Record& record);

}  // namespace tabiya::leela
