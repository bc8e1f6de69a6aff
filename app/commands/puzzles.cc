#include "tabiya/leela/play/puzzles.h"

#include <fmt/core.h>

#include "tabiya/app/cli/signals.h"
#include "tabiya/app/play/engine_flags.h"
#include "tabiya/leela/util/plural.h"

namespace tabiya::app {
namespace {

/// The text leaves out themes with fewer puzzles, whose results are mostly chance.
constexpr int64_t kMinThemePuzzles = 20;

double percent_solved(const leela::PuzzleScore& score) {
  return 100 * static_cast<double>(score.solved()) / static_cast<double>(score.puzzles());
}

Json json_of(const leela::PuzzleScore& score) {
  Json json = {{"puzzles", score.puzzles()}, {"solved", score.solved()}};
  if (const auto rating = score.rating())
    json.update(
        {{"rating", rating->value}, {"rating_low", rating->low}, {"rating_high", rating->high}});
  return json;
}

Report report_of(const leela::PuzzleResults& results) {
  const leela::PuzzleScore& score = results.score;
  Report report = {fmt::format("solved     {} of {} ({:.1f}%)\n", score.solved(), score.puzzles(),
                               percent_solved(score)),
                   json_of(score)};
  if (const auto rating = score.rating()) {
    report.text += fmt::format("rating     {:.0f} (95% interval: {:.0f} to {:.0f})\n",
                               rating->value, rating->low, rating->high);
  }
  report.json["forfeits"] = results.forfeits;
  if (results.forfeits > 0)
    report.text += fmt::format("forfeits   {}, which count as not solved\n", results.forfeits);
  std::string table;
  report.json["themes"] = Json::object();
  for (const auto& [name, theme] : results.themes) {
    report.json["themes"][name] = json_of(theme);
    if (theme.puzzles() < kMinThemePuzzles) continue;
    const auto rating = theme.rating();
    table += fmt::format(
        "{:<22}{:>9}{:>8.1f}%{}\n", name, theme.puzzles(), percent_solved(theme),
        rating ? fmt::format("{:>8.0f} ± {:.0f}", rating->value, rating->high - rating->value)
               : "");
  }
  if (!table.empty())
    report.text += fmt::format("\n{:<22}{:>9}{:>9}{:>8}\n", "theme", "puzzles", "solved", "rating");
  report.text += table;
  return report;
}

struct Puzzles : Command {
  Text solver{*this, "NET", "NET", "A net, or uci:COMMAND", kRequired};
  Flag files{*this, "FILE", "FILE", "Lichess's CSV or EPD, which may be compressed", kRequiredList};
  Integer limit{*this, "--max-puzzles", integer(1, leela::kMaxPuzzles),
                "Take only the first N puzzles (default: all)"};
  Choice encoding{*this, "--encoding", encoding_name(),
                  "The files' encoding, as in utf-16le (default: Unicode or Windows-1252)"};
  Switch shows_failed{*this, "--show-failed", "List the puzzles that were not solved"};
  OptionFlag settings{*this};
  PlayerFlags players{*this};

  Report run() override {
    const auto contestant = leela::Contestant::load(*solver, settings.settings, players.apply());
    const std::vector<leela::Puzzle> puzzles =
        leela::read_puzzles(files.given, limit, encoding.value_or(""));
    ProgressLine line;
    leela::PuzzleOptions options = {.seed = players.machine.seed(), .stop = &catch_stop_signals()};
    options.move_timeout = players.move_timeout.value_or(options.move_timeout);
    options.on_progress = [&](int64_t done) {
      if (line.is_due() && done > 0) {
        line.show(fmt::format("{} of {} puzzles  {}", done, puzzles.size(),
                              time_left(line, done, std::ssize(puzzles))));
      }
    };
    options.on_warning = [](const std::string& warning) { warn(warning); };
    const leela::PuzzleResults results = leela::solve_puzzles(contestant, puzzles, options);
    const int64_t finished = results.score.puzzles();
    if (finished == 0) throw Error("stopped before any puzzle was finished");
    if (finished < std::ssize(puzzles)) log("stopped after " + leela::count_of(finished, "puzzle"));
    Report report = report_of(results);
    if (!shows_failed) return report;
    report.json["failed"] = Json::array();
    report.text += "\nnot solved:\n";
    for (const size_t index : results.failed) {
      report.json["failed"].push_back(puzzles[index].id);
      report.text += "  " + puzzles[index].id + '\n';
    }
    return report;
  }
};

}  // namespace

CommandInfo puzzles_command() {
  return {"puzzles", "Rate a net by the puzzles that it solves",
          "tabiya puzzles net.pb.gz lichess_db_puzzle.csv.zst --max-puzzles 10000 --nodes 100",
          create<Puzzles>};
}

}  // namespace tabiya::app
