#pragma once

#include "tabiya/app/play/precision_flag.h"
#include "tabiya/leela/tools/played_games.h"

namespace tabiya::app {

/// How a net plays itself, for `selfplay` and `train`.
struct SelfPlayFlags {
  Command& command;
  Integer nodes{command, "--nodes", integer(1, leela::kMaxSelfPlayNodes),
                "Visits for each move; 1 draws it from the policy (default: 32; 16 for train "
                "--from; 1 for a teacher)"};
  Choice search{command, "--search", choice("KIND", {"gumbel", "puct", "review"}),
                "gumbel (default); puct with noise, as lc0 has it; or review, which searches "
                "the policy's games afterwards (default for train --from)"};
  Text book{command, "--book", "FILE", "Start games from these openings, in PGN, EPD or FEN lines"};
  Switch chess960{command, "--chess960", "Start games from Chess960's positions", excludes(book)};
  Integer opening_plies{
      command, "--opening-plies", integer(0, 100),
      "Unrecorded moves that are drawn from the policy, or taken from a PGN book"};
  Text syzygy{command, "--syzygy-paths", "DIRS", "End games by the Syzygy tables of these folders"};
  Number resign{command, "--resign", number("CHANCE", 0, 0.25),
                "End 80% of games once all other results have at most this chance, as in 0.02"};
  PrecisionFlag precision{command, leela::Precision::kAuto};

  std::vector<Flag*> all() {
    return {&nodes, &search, &book, &chess960, &opening_plies, &syzygy, &resign, &precision};
  }
  /// Returns the settings with those changes that the flags ask for.
  leela::SelfPlaySettings over(leela::SelfPlaySettings settings,
                               const std::optional<std::string>& encoding) const;
};

struct PlayedGames {
  leela::SelfPlayTally tally;  ///< Those of earlier commands count too.
  int64_t new_positions = 0;
  double seconds = 0;
  bool stopped = false;  ///< A signal has ended it.
};

/// Claims the order's folder and fills it, with a progress line.
PlayedGames play_games(Command& command, const leela::GameOrder& order, Device device,
                       const leela::RankJob& job = {});

}  // namespace tabiya::app
