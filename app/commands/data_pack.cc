// The commands that put games into tars, and take them out.

#include <fmt/core.h>

#include "tabiya/app/cli/signals.h"
#include "tabiya/app/data/game_flags.h"
#include "tabiya/leela/loader/inputs.h"
#include "tabiya/leela/tools/game_tools.h"
#include "tabiya/leela/util/plural.h"

namespace tabiya::app {
namespace {

struct PackFlags {
  Command& command;
  Output folder{command, "--output", "DIR", "Where the tars go", kRequired};
  Overwrite overwrite{command};
  Integer size{command, "--games-per-pack", integer(1, INT32_MAX),
               "How many games go into each tar (default: 1000)"};
  Text prefix{command, "--prefix", "NAME",
              "Tars are named NAME-000001.tar and so on (default: games)"};

  leela::Packs open() const {
    const leela::PackOptions usual;
    command.outputs().lock(*folder);
    return {command.outputs(),
            *folder,
            {size.value_or(usual.games_per_pack), prefix.value_or(usual.prefix)}};
  }

  Report report(const leela::Packs& packs) const {
    packs.warn_of_leftovers(command.listener);
    return {
        fmt::format("wrote      {} in {}\n", leela::count_of(packs.files().size(), "tar"), *folder),
        {{"files", packs.files()}}};
  }
};

struct FromPgn : Command {
  Flag files{*this, "FILE", "FILE",
             "PGN, plain, compressed or in a zip or tar; a folder; or - for stdin", kRequiredList};
  Integer threads{*this, "--threads", integer(1, 1024),
                  "Threads to work on (default: all usable cores)"};
  PackFlags tars{*this};
  PgnFlags pgn{*this};
  Choice encoding{*this, "--encoding", encoding_name(),
                  "The text's encoding, as in windows-1251 (default: Unicode or Windows-1252)"};

  Report run() override {
    const leela::ImportSpec spec = pgn.spec(files, encoding, threads);
    const Interruptible interruptible;
    leela::Packs packs = tars.open();
    const leela::ImportCounts counts = packs.add_pgn(spec, listener, conversion_progress());
    // The games before a read failure are worth keeping, but must not replace a complete earlier
    // result.
    if (counts.failures.empty() || !outputs().would_replace()) {
      outputs().commit();
    } else {
      log("the tars that are there stay as they are, since not all games could be read");
    }
    leela::require_converted(spec, counts, listener);
    return conversion_report(counts).append(tars.report(packs));
  }
};

struct Pack : GamesCommand {
  PackFlags tars{*this};

  Report run() override {
    leela::GameWalk walk(leela::oldest_first(find_files(paths, tars.folder)), walk_options());
    const Interruptible interruptible;
    leela::Packs packs = tars.open();
    packs.add_games(walk);
    outputs().commit();
    return walk_report(walk).append(tars.report(packs));
  }
};

struct Unpack : GamesCommand {
  Output folder{*this, "--output", "DIR", "Where the games go", kRequired};
  Overwrite overwrite{*this};

  Report run() override {
    leela::GameWalk walk = make_walk(folder);
    const Interruptible interruptible;
    leela::unpack_games(walk, outputs(), *folder);
    return walk_report(walk).append(output_report(*folder));
  }
};

}  // namespace

CommandInfo data_from_pgn_command() {
  return {"data from-pgn", "Turn games in PGN into training data",
          "tabiya data from-pgn lichess.pgn.zst --output games --min-elo 2000", create<FromPgn>};
}

CommandInfo data_pack_command() {
  return {"data pack", "Put games into tars, the oldest first",
          "tabiya data pack games --output packs --games-per-pack 1000", create<Pack>};
}

CommandInfo data_unpack_command() {
  return {"data unpack", "Write each game as a file of its own",
          "tabiya data unpack packs --output games", create<Unpack>};
}

}  // namespace tabiya::app
