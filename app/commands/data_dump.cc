#include <fmt/core.h>

#include "tabiya/app/data/game_flags.h"
#include "tabiya/app/data/record_text.h"

namespace tabiya::app {
namespace {

using leela::GameWalk;
using leela::StoredGame;

/// JSON is made in memory, and a record takes about 200 KB of it.
constexpr int64_t kMaxJsonEntries = 5000;

struct Dump : GamesCommand {
  Integer max_entries{*this, "--max-entries", integer(-1),
                      "Stop after so many records (default: -1, for all)"};
  Integer only{*this, "--game", integer(0), "Only the game with this index in a tar, from 0"};
  Switch board{*this, "--board", "Draw each position", excludes(json)};
  Integer floats{*this, "--float-values-per-line", integer(1, 10000),
                 "Probabilities on a line (default: 8)", excludes(json)};
  Integer planes{*this, "--plane-values-per-line", integer(1, 10000),
                 "Planes on a line (default: 4)", excludes(json)};

  Report run() override;
};

Report Dump::run() {
  const int64_t limit = max_entries.value_or(-1);
  const RecordLayout layout = {floats.value_or(8), planes.value_or(4), board};
  GameWalk walk = make_walk();
  int64_t shown = 0;
  bool found = false;
  Json::array_t entries;
  const auto show = [&](const StoredGame& game) {
    found = true;
    for (int64_t i = 0; i < std::ssize(game.records) && shown != limit; ++i, ++shown) {
      if (!json) {
        const std::string text = (i == 0 ? fmt::format("Game: {}\n", game.label()) : "") +
                                 fmt::format("Entry {}:\n", i) +
                                 record_text(game.records[i], game.version, layout);
        if (!print_result(text)) throw Error("cannot write to stdout");
        continue;
      }
      if (shown == kMaxJsonEntries) {
        throw UsageError(fmt::format("--json holds at most {} records", shown),
                         "add --max-entries");
      }
      entries.emplace_back(Json{{"game", game.label()}, {"entry", i}})
          .update(record_json(game.records[i], game.version));
    }
    if (shown == limit || output_closed()) walk.stop();
  };
  walk.run({.work = [&](StoredGame& game) -> GameWalk::Finish {
    if (only && game.index != *only) return {};
    return [&show, game = std::move(game)] { show(game); };
  }});
  walk.require_a_game();
  if (!found) throw Error(fmt::format("--game: no file has a good game with the index {}", *only));
  return {.json = {{"entries", std::move(entries)}}};
}

}  // namespace

CommandInfo data_dump_command() {
  return {"data dump", "Print every field of games' records",
          "tabiya data dump games/training.1.gz --board --max-entries 2", create<Dump>};
}

}  // namespace tabiya::app
