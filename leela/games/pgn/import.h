#pragma once

// Converts PGN files into training game files, streaming and on several threads.

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tabiya/leela/games/pgn/filter.h"
#include "tabiya/leela/games/pgn/packing.h"

namespace tabiya::leela {

struct ImportSpec {
  std::vector<std::string> files;  ///< "-" is stdin.
  std::string encoding;            ///< As TextDecoder takes it.
  GameFilterSpec filter;
  int64_t skipped_plies = 0;
  bool uses_evals = false;
  bool uses_forfeit_results = false;
  int threads = 1;  ///< The games and their order do not depend on it.
  /// Makes a game's gzipped file, on a worker thread.
  std::function<std::string(const PlayedRecords&)> compress = gzipped_records;
};

/// A game that was skipped for a fault, and not by a filter or as a duplicate.
struct FaultyGame {
  std::string file;  ///< For a member of an archive, it has the member's name too.
  int64_t number = 0;
  int64_t line = 0;
  std::string reason;
};

struct ImportCounts {
  static constexpr size_t kMaxFaultyGames = 10'000;

  int64_t games_read = 0;
  int64_t games_written = 0;
  std::map<std::string, int64_t> skipped;  ///< The number of skipped games, by reason.
  std::vector<FaultyGame> faulty_games;    ///< The first ones.
  // These count within the games that were written.
  int64_t positions = 0;  ///< Placeholders are not counted.
  int64_t positions_with_eval = 0;
  int64_t opponent_positions = 0;  ///< Placeholders for the moves of other players.
  int64_t opening_positions = 0;   ///< Placeholders because of `skipped_plies`.
  int64_t forfeits = 0;            ///< Games whose result is no value target.

  std::vector<std::string> absent_players;  ///< See GameFilter::absent_players().
  /// Why files were not read to their ends. The games before that, and the other files, count.
  std::vector<std::string> failures;
  /// What the first file without a sound game seems to be instead, such as "a web page".
  std::string other_format;
};

/// Called on the caller's thread, in the games' order.
struct ImportListener {
  std::function<void(const std::string& gzipped, const ImportCounts& with_it)> game;
  /// It gets the first few warnings of each kind, and at the end the number of the others.
  std::function<void(const std::string&)> warning;
  std::function<void(const ImportCounts&)> progress;
  /// If present, it gets the tags of each game just before `game` gets the game.
  std::function<void(const chess::PgnTags&)> tags;
};

/// Throws an Error if the encoding is unknown.
ImportCounts import_pgn(const ImportSpec& spec, const ImportListener& listener);

}  // namespace tabiya::leela
