#include <fmt/core.h>

#include <array>
#include <map>

#include "tabiya/app/cli/signals.h"
#include "tabiya/app/play/engine_flags.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/play/match.h"
#include "tabiya/leela/util/endings.h"
#include "tabiya/leela/util/plural.h"

namespace tabiya::app {
namespace {

using Names = std::array<std::string, 2>;
/// One side's forfeits, counted by their endings.
using Forfeits = std::map<std::string, int64_t>;

std::string elo_bound(const leela::MatchScore& score, double share) {
  if (share <= 0 || share >= 1) return share <= 0 ? "-inf" : "+inf";
  return fmt::format("{:+.0f}", score.elo(share));
}

Report report_of(const leela::MatchScore& score, const Names& names) {
  const auto [low, high] = score.interval();
  const double elo = score.elo(score.share());
  return {fmt::format("{} against {}\n"
                      "games      {}: {} won, {} drawn, {} lost\n"
                      "score      {:.1f}% (95% interval: {:.1f}% to {:.1f}%)\n"
                      "Elo        {:+.0f} (95% interval: {} to {})\n",
                      names[0], names[1], score.games(), score.wins(), score.draws(),
                      score.losses(), 100 * score.share(), 100 * low, 100 * high, elo,
                      elo_bound(score, low), elo_bound(score, high)),
          {{"games", score.games()},
           {"wins", score.wins()},
           {"draws", score.draws()},
           {"losses", score.losses()},
           {"score", score.share()},
           {"score_low", low},
           {"score_high", high},
           {"elo", elo},
           {"elo_low", score.elo(low)},
           {"elo_high", score.elo(high)}}};
}

Report sprt_report(const leela::Sprt& sprt, const leela::MatchScore& score) {
  const auto verdict = sprt.verdict(score);
  const bool has_passed = verdict == leela::Sprt::Verdict::kElo1;
  const double ratio = sprt.log_likelihood_ratio(score);
  const std::string answer =
      !verdict
          ? "undecided"
          : fmt::format("{}: {:+g} Elo is likelier than {:+g}", has_passed ? "passed" : "failed",
                        has_passed ? sprt.elo1 : sprt.elo0, has_passed ? sprt.elo0 : sprt.elo1);
  return {fmt::format("SPRT       {} (LLR {:.2f}, bounds ±{:.2f})\n", answer, ratio,
                      leela::Sprt::kBound),
          {{"sprt", answer.substr(0, answer.find(':'))}, {"llr", ratio}}};
}

Report forfeit_report(const std::array<Forfeits, 2>& forfeits, const Names& names) {
  Report report = {.json = {{"forfeits", Json{{"a", forfeits[0]}, {"b", forfeits[1]}}}}};
  for (const size_t side : {0, 1}) {
    for (const auto& [ending, count] : forfeits[side])
      report.text += fmt::format("forfeits   {} by {} ({})\n", count, names[side], ending);
  }
  return report;
}

std::string progress_of(const leela::MatchScore& score, int64_t ended,
                        const leela::MatchOptions& options, const ProgressLine& line) {
  std::string text = options.sprt ? leela::count_of(ended, "game") + " played"
                                  : fmt::format("{} of {} games played", ended, options.games);
  if (score.games() > 0) {
    const auto [low, high] = score.interval();
    text += fmt::format("  +{} ={} -{}  Elo {:+.0f} ({} to {})", score.wins(), score.draws(),
                        score.losses(), score.elo(score.share()), elo_bound(score, low),
                        elo_bound(score, high));
  }
  if (options.sprt)
    return text + fmt::format("  LLR {:.2f}", options.sprt->log_likelihood_ratio(score));
  return ended > 0 ? text + "  " + time_left(line, ended, options.games) : text;
}

struct Match : Command {
  Text first{*this, "A", "NET", "A net or uci:COMMAND, whose score is reported", kRequired};
  Text second{*this, "B", "NET", "The opponent: a net or uci:COMMAND", kRequired};
  Integer games{*this, "--games", integer(2, leela::kMaxMatchGames),
                "An even number (default: 1000; with --sprt, until it is decided)"};
  Value<leela::TimeControl> time_control{*this,
                                         "--time-control",
                                         {"CLOCK", leela::TimeControl::parse},
                                         "Seconds and increment, as in 10+0.1 or 40/60"};
  OptionFlag first_options{*this, "--a", "Set a UCI option of A, or its Nodes; repeatable"};
  OptionFlag second_options{*this, "--b", "Set a UCI option of B, or its Nodes; repeatable"};
  Choice by{*this, "--by", choice("HEAD", {"policy", "value"}),
            "With no search: policy (default), or value: the best position one ply on"};
  Text book{*this, "--book", "FILE", "Start from these openings, in PGN or EPD"};
  Choice encoding{*this, "--encoding", encoding_name(),
                  "The book's encoding, as in utf-16le (default: Unicode or Windows-1252)",
                  needs(book)};
  Integer opening_plies{*this, "--opening-plies", integer(0, 100),
                        "Moves drawn from both policies (default: 8), or taken from a PGN book"};
  Value<leela::Sprt> sprt{*this,
                          "--sprt",
                          {"ELO0,ELO1", leela::Sprt::parse},
                          "Stop once it is clear whether A leads by ELO0 or by ELO1, as in 0,20"};
  Integer concurrency{*this, "--concurrency", integer(1, 1024),
                      "Threads that each play their own games (default: as many as fit --threads)"};
  Output pgn_file{*this, "--pgn", "FILE", "Write the games to this file"};
  Overwrite overwrite{*this, needs(pgn_file)};
  PlayerFlags players{*this};

  Match() { by.rules.excludes = {&players.nodes, &time_control}; }
  leela::MatchOptions read_options() const;
  Report run() override;
};

leela::MatchOptions Match::read_options() const {
  if (pgn_file && (*pgn_file == "-" || leela::has_ending(*pgn_file, ".gz") ||
                   leela::has_ending(*pgn_file, ".zst") || leela::has_ending(*pgn_file, ".bz2")))
    throw UsageError("--pgn writes a plain file", "name one such as games.pgn");
  leela::MatchOptions options = {.games = games.value_or(sprt ? leela::kMaxMatchGames : 1000),
                                 .time_control = time_control,
                                 .sprt = sprt,
                                 .seed = players.machine.seed(),
                                 .concurrency = static_cast<int>(concurrency.value_or(0))};
  if (options.games % 2 != 0)
    throw UsageError("--games must be even, since each opening is played with both colours");
  options.move_timeout = players.move_timeout.value_or(options.move_timeout);
  if (opening_plies) options.opening_plies = static_cast<int>(*opening_plies);
  if (!book) return options;
  options.book = leela::read_book(
      *book, {opening_plies, options.games / 2, options.seed, encoding.value_or("")});
  if (std::ssize(options.book) < options.games / 2) {
    log(fmt::format("{} has only {}, so a repeated one gets more moves, to vary the games", *book,
                    leela::count_of(options.book.size(), "opening")));
  }
  return options;
}

Report Match::run() {
  leela::MatchOptions options = read_options();
  leela::ContestantDefaults defaults = players.apply();
  defaults.has_clock = time_control.has_value();
  defaults.by_value = by.value_or("") == "value";
  auto a = leela::Contestant::load(*first, first_options.settings, defaults);
  auto b = leela::Contestant::load(*second, second_options.settings, defaults);
  // Two sides with one file are told apart by their options.
  for (auto [side, flag] : {std::pair(&a, &first_options), std::pair(&b, &second_options)}) {
    for (const std::string& setting : flag->given)
      side->name += *first == *second ? ' ' + setting : "";
  }
  const Names names = {a.name, b.name};
  std::optional<FileWriter> pgn;
  pgn_file.claim();
  if (pgn_file) pgn.emplace(outputs().stage(*pgn_file));
  int64_t played = 0;
  std::array<Forfeits, 2> forfeits;
  options.on_game = [&](const leela::PlayedGame& game) {
    ++played;
    if (pgn) pgn->append(game.pgn(played, {printable(names[0]), printable(names[1])}));
    if (game.forfeit.empty()) return;
    ++forfeits[game.first_points() == 0 ? 0 : 1][std::string(game.ending)];
    warn(fmt::format("game {}: {}, and forfeits", played, game.forfeit));
  };
  ProgressLine line;
  leela::MatchScore score;
  options.on_progress = [&](const leela::MatchScore& so_far, int64_t ended) {
    score = so_far;
    if (line.is_due()) line.show(progress_of(score, ended, options, line));
  };
  options.stop = &catch_stop_signals();
  const auto keep_games = [&] {
    pgn->commit();
    outputs().commit();
  };
  try {
    score = leela::play_match(a, b, options);
  } catch (const std::exception&) {
    // The games that were played may have taken hours.
    if (score.games() > 0) log(progress_of(score, played, options, line));
    if (pgn && played > 0) keep_games();
    throw;
  }
  if (score.games() == 0) throw Error("stopped before any games were scored");
  if (*options.stop) log("stopped after " + leela::count_of(score.games(), "game"));
  Report report = report_of(score, names);
  if (sprt) report.append(sprt_report(*sprt, score));
  report.append(forfeit_report(forfeits, names));
  if (!pgn) return report;
  keep_games();
  return report.append({fmt::format("wrote      {}\n", *pgn_file), {{"pgn", *pgn_file}}});
}

}  // namespace

CommandInfo match_command() {
  return {"match", "Play two nets or UCI engines against each other",
          "tabiya match new.pb.gz old.pb.gz --nodes 100 --games 200 --pgn games.pgn",
          create<Match>};
}

}  // namespace tabiya::app
