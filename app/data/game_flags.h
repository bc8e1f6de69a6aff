#pragma once

// The flags and reports that the commands on games share.

#include "tabiya/app/cli/command.h"
#include "tabiya/leela/games/walk.h"
#include "tabiya/leela/tools/packs.h"

namespace tabiya::app {

/// A command that walks over the games of its paths.
struct GamesCommand : Command {
  Flag paths{*this, "PATH", "PATH", "Games, tars or zips of games, and folders of those",
             kRequiredList};
  Integer threads{*this, "--threads", integer(1, 1024),
                  "Threads to work on (default: all usable cores)"};

  /// Returns the files of these paths, except what an earlier command has left in `output`. They
  /// become the command's inputs, which no output may replace.
  std::vector<leela::InputFile> find_files(const Flag& flag,
                                           const std::optional<std::string>& output = {});
  /// A walk with these options shows its progress, warns of bad games, and can be interrupted.
  leela::WalkOptions walk_options() const;
  leela::GameWalk make_walk(const std::optional<std::string>& output = {}) {
    return {find_files(paths, output), walk_options()};
  }
};

/// Reports the counts of games, positions and bad games.
Report walk_report(const leela::GameWalk& walk);
/// Reports a file or folder that was written.
Report output_report(const std::string& path);

/// The filters that `data from-pgn` and `train --pgn` both take.
struct PgnFlags {
  static Format<leela::Days> date();

  Command& command;
  Flag players{command, "--player", "NAME",
               "Use only this player's moves; the name may have any letter case; repeatable",
               kRepeatable};
  Integer min_elo{command, "--min-elo", integer(0, 9999),
                  "Keep games in which the side to learn has at least this rating"};
  Integer max_elo{command, "--max-elo", integer(0, 9999),
                  "Keep games in which the side to learn has at most this rating"};
  Flag time_controls{
      command, "--time-control", "CONTROL",
      "Keep bullet, blitz, rapid or classical games, or those at a clock such as 180+2; repeatable",
      kRepeatable};
  Value<leela::Days> min_date{command, "--min-date", date(),
                              "Keep games from this day, month or year on, as in 2025-05"};
  Value<leela::Days> max_date{command, "--max-date", date(),
                              "Keep games up to this day, month or year"};
  Flag terminations{
      command, "--termination", "KIND",
      "Keep games with this ending: normal, adjudication, time, abandoned, infraction "
      "or unknown; repeatable",
      kRepeatable};
  Integer skip_plies{command, "--skip-plies", integer(0, chess::kMaxPgnPlies),
                     "Leave out each game's first N plies"};
  Switch evals{command, "--evals", "Use the engine evaluations in comments as the search's value"};
  Switch forfeit_results{command, "--forfeit-results",
                         "Also use the results of games that were lost on time or by a crash"};

  std::vector<Flag*> all() {
    return {&players,  &min_elo,      &max_elo,    &time_controls, &min_date,
            &max_date, &terminations, &skip_plies, &evals,         &forfeit_results};
  }
  /// The PGN files of `paths` become the command's inputs.
  leela::ImportSpec spec(const Flag& paths, const std::optional<std::string>& encoding,
                         std::optional<int64_t> threads) const;
};

/// Returns a callback that shows a conversion's progress, and throws if it is interrupted.
std::function<void(const leela::ImportCounts&)> conversion_progress();
Report conversion_report(const leela::ImportCounts& counts);

}  // namespace tabiya::app
