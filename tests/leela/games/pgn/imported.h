#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tabiya/engine/io/file.h"
#include "tabiya/leela/games/pgn/import.h"
#include "tabiya/leela/records/game.h"
#include "tests/support/shared_data.h"
#include "tests/support/temp_dir.h"

namespace tabiya::leela::testing {

/// All that an import gave.
struct Imported {
  ImportCounts counts;
  std::vector<Game> games;
  std::string warnings;

  /// Returns each kept game's plies, and then the skipped games, as in "7 10; duplicate: 1".
  std::string summary() const {
    std::vector<size_t> plies;
    plies.reserve(games.size());
    for (const Game& game : games) plies.push_back(game.size());
    std::string text = fmt::to_string(fmt::join(plies, " "));
    for (const auto& [reason, count] : counts.skipped)
      text += fmt::format("; {}: {}", reason, count);
    return text;
  }
};

inline Imported import_file(const std::filesystem::path& file, ImportSpec spec = {}) {
  Imported imported;
  InflateBuffer buffer;
  spec.files = {file};
  imported.counts = import_pgn(
      spec,
      {.game = [&](const std::string& bytes,
                   const ImportCounts&) { imported.games.push_back(parse_game(bytes, buffer)); },
       .warning = [&](const std::string& line) { imported.warnings += line + '\n'; },
       .progress = [](const ImportCounts&) {}});
  return imported;
}

inline Imported import_fixture(const std::string& name, const ImportSpec& spec = {}) {
  return import_file(tabiya::testing::fixture("pgn") / name, spec);
}

inline Imported import_text(const std::string& text, const ImportSpec& spec = {}) {
  const tabiya::testing::TempDir dir;
  write_file(dir / "a.pgn", text);
  return import_file(dir / "a.pgn", spec);
}

}  // namespace tabiya::leela::testing
