#include "tabiya/app/data/game_flags.h"

#include <fmt/core.h>

#include <algorithm>

#include "tabiya/app/cli/signals.h"
#include "tabiya/engine/base/threads.h"
#include "tabiya/leela/games/pgn/files.h"
#include "tabiya/leela/games/pgn/time_control.h"
#include "tabiya/leela/loader/inputs.h"
#include "tabiya/leela/util/duration.h"
#include "tabiya/leela/util/nearest.h"
#include "tabiya/leela/util/plural.h"

namespace tabiya::app {
namespace {

std::string parse_time_control(const std::string& given) {
  const std::vector<std::string>& categories = leela::time_category_names();
  if (std::string name = leela::lowered(given); std::ranges::count(categories, name) > 0)
    return name;
  const std::optional<std::string> control = leela::standard_time_control(given);
  if (!control) {
    throw UsageError(fmt::format("--time-control: \"{}\" is neither a category such as blitz nor "
                                 "a time control such as 180+2",
                                 given),
                     leela::suggestion(given, categories));
  }
  if (leela::time_category_of(control->substr(0, control->find('+'))) == categories.front()) {
    log(fmt::format(
        "--time-control {} is in seconds, as the tags are: 3 minutes and 2 seconds is 180+2",
        given));
  }
  return *control;
}

leela::Termination parse_termination(const std::string& given) {
  const std::vector<std::string>& names = leela::termination_names();
  const auto named = std::ranges::find(names, leela::lowered(given));
  if (named != names.end()) return static_cast<leela::Termination>(named - names.begin());
  // A tag's own words will do too, as in "Time forfeit".
  const leela::Termination tagged = leela::termination_of({.tags = {{{"Termination", given}}}});
  if (tagged != leela::Termination::kUnknown) return tagged;
  throw UsageError(fmt::format("--termination: \"{}\" is not a way for a game to end", given),
                   leela::suggestion(given, names));
}

}  // namespace

std::vector<leela::InputFile> GamesCommand::find_files(const Flag& flag,
                                                       const std::optional<std::string>& output) {
  const leela::LoaderOptions messages = {.notice = [](const std::string& line) { log(line); },
                                         .warning = [](const std::string& line) { warn(line); }};
  std::vector<leela::InputFile> files =
      leela::find_inputs(flag.given, messages, output.value_or(""));
  for (const leela::InputFile& file : files) outputs().add_input(file.path);
  return files;
}

leela::WalkOptions GamesCommand::walk_options() const {
  const auto progress = [line = ProgressLine()](int64_t games, double share) mutable {
    throw_if_interrupted();
    if (!line.is_due() || share <= 0) return;
    const double spent = line.elapsed();
    line.show(fmt::format("{:.0f}%  {}  {:.0f} games/s  {} left", 100 * share,
                          leela::count_of(games, "game"), static_cast<double>(games) / spent,
                          leela::format_duration(spent / share - spent)));
  };
  return {.threads = static_cast<int>(threads.value_or(usable_cores())),
          .warning = [](const std::string& fault) { warn(fault); },
          .progress = progress};
}

Report walk_report(const leela::GameWalk& walk) {
  const size_t bad = walk.faults().size();
  return {fmt::format("games      {}\npositions  {}\nbad games  {}\n", walk.games(),
                      walk.positions(), bad),
          {{"games", walk.games()}, {"positions", walk.positions()}, {"bad_games", bad}}};
}

Report output_report(const std::string& path) {
  return {fmt::format("wrote      {}\n", path), {{"output", path}}};
}

Format<leela::Days> PgnFlags::date() {
  return {"DATE", [](const std::string& word) {
            if (const std::optional<leela::Days> days = leela::parse_days(word)) return *days;
            throw Error(fmt::format("\"{}\" is not a date", word),
                        "write it as in 2025-05-31, 2025-05 or 2025");
          }};
}

leela::ImportSpec PgnFlags::spec(const Flag& paths, const std::optional<std::string>& encoding,
                                 std::optional<int64_t> threads) const {
  leela::GameFilterSpec filter = {
      .players = players.given, .min_rating = min_elo, .max_rating = max_elo};
  for (const std::string& given : time_controls.given)
    filter.time_controls.push_back(parse_time_control(given));
  for (const std::string& given : terminations.given)
    filter.terminations.push_back(parse_termination(given));
  if (min_date) filter.first_day = min_date->first;
  if (max_date) filter.last_day = max_date->last;
  if (filter.max_rating && filter.min_rating > filter.max_rating)
    throw UsageError("--min-elo is above --max-elo");
  if (filter.last_day && filter.first_day > filter.last_day)
    throw UsageError("--min-date is after --max-date");

  leela::ImportSpec spec = {.encoding = encoding.value_or(""),
                            .filter = filter,
                            .skipped_plies = skip_plies.value_or(0),
                            .uses_evals = evals,
                            .uses_forfeit_results = forfeit_results,
                            .threads = static_cast<int>(threads.value_or(usable_cores()))};
  const auto warning = [](const std::string& line) { warn(line); };
  for (const std::string& path : paths.given)
    std::ranges::copy(leela::find_pgn_files(path, warning), std::back_inserter(spec.files));
  for (const std::string& file : spec.files) command.outputs().add_input(file);
  return spec;
}

std::function<void(const leela::ImportCounts&)> conversion_progress() {
  return [line = ProgressLine()](const leela::ImportCounts& counts) mutable {
    throw_if_interrupted();
    if (!line.is_due()) return;
    line.show(fmt::format("{} read  {} written  {:.0f} games/s",
                          leela::count_of(counts.games_read, "game"), counts.games_written,
                          static_cast<double>(counts.games_read) / line.elapsed()));
  };
}

Report conversion_report(const leela::ImportCounts& counts) {
  Json faulty_games = Json::array();
  for (const auto& [file, number, line, reason] : counts.faulty_games)
    faulty_games.push_back(
        Json{{"file", file}, {"game", number}, {"line", line}, {"reason", reason}});
  Report report = {fmt::format("read       {}\nkept       {}, with {} to train on\n",
                               leela::count_of(counts.games_read, "game"),
                               leela::count_of(counts.games_written, "game"),
                               leela::count_of(counts.positions, "position")),
                   {{"games_read", counts.games_read},
                    {"games_written", counts.games_written},
                    {"positions", counts.positions},
                    {"skipped", counts.skipped},
                    {"positions_with_eval", counts.positions_with_eval},
                    {"opponent_positions", counts.opponent_positions},
                    {"opening_positions", counts.opening_positions},
                    {"forfeits", counts.forfeits},
                    {"faulty_games", faulty_games}}};
  if (!counts.skipped.empty())
    report.text += fmt::format("skipped    {}\n", leela::skip_reasons(counts));
  const auto add_line = [&](const char* label, int64_t count, const char* noun, const char* rest) {
    if (count > 0)
      report.text += fmt::format("{:<11}{} {}\n", label, leela::count_of(count, noun), rest);
  };
  add_line("left out", counts.opponent_positions, "position", "with an opponent to move");
  add_line("left out", counts.opening_positions, "position", "for --skip-plies");
  add_line("left out", counts.forfeits, "result",
           "decided on time, by a crash or the like; the moves are kept");
  add_line("evals", counts.positions_with_eval, "position", "with an evaluation");
  return report;
}

}  // namespace tabiya::app
