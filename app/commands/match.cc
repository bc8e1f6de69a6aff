#include <fmt/core.h>

#include <array>

#include "tabiya/app/cli/signals.h"
#include "tabiya/app/training/settings.h"
#include "tabiya/chess/pgn_writer.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/play/match.h"
#include "tabiya/leela/util/endings.h"

namespace tabiya::app {
namespace {

using Names = std::array<std::string, 2>;

std::string pgn_of(const leela::PlayedGame& game, int64_t round, const Names& names) {
  constexpr std::array kResults = {"0-1", "1/2-1/2", "1-0"};
  return chess::pgn_text({{{"Event", "tabiya match"},
                           {"Site", "?"},
                           {"Date", "????.??.??"},
                           {"Round", std::to_string(round)},
                           {"White", printable(names[game.first_is_white ? 0 : 1])},
                           {"Black", printable(names[game.first_is_white ? 1 : 0])},
                           {"Result", kResults.at(game.white_points)},
                           {"Ending", std::string(game.ending)}}},
                         game.moves);
}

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

struct Match : Command {
  Text first{*this, "A", "NET", "The net whose score is reported", kRequired};
  Text second{*this, "B", "NET", "Its opponent", kRequired};
  Integer games{*this, "--games", integer(2, leela::kMaxMatchGames),
                "An even number (default: 1000)"};
  Choice by{*this, "--by", choice("HEAD", {"policy", "value"}),
            "policy (default), or value: the best position one ply on"};
  Integer opening_plies{*this, "--opening-plies", integer(0, 100),
                        "Moves drawn from both policies (default: 8)"};
  Output pgn_file{*this, "--pgn", "FILE", "Write the games there"};
  Overwrite overwrite{*this, needs(pgn_file)};
  MachineFlags machine{*this};

  Report run() override;
};

Report Match::run() {
  if (pgn_file && (*pgn_file == "-" || leela::has_ending(*pgn_file, ".gz") ||
                   leela::has_ending(*pgn_file, ".zst") || leela::has_ending(*pgn_file, ".bz2")))
    throw UsageError("--pgn writes a plain file", "name one such as games.pgn");
  leela::MatchOptions options = {.games = games.value_or(1000),
                                 .by_value = by.value_or("") == "value",
                                 .seed = machine.seed(),
                                 .device = machine.apply()};
  if (options.games % 2 != 0)
    throw UsageError("--games must be even, since each opening is played with both colours");
  if (opening_plies) options.opening_plies = static_cast<int>(*opening_plies);
  const Names files = {*first, *second};
  std::vector<leela::Net> nets;
  for (const std::string& file : files) {
    leela::LoadedNet loaded = leela::load_player(file, options.by_value);
    warn(loaded.warnings);
    nets.push_back(std::move(loaded.net));
  }
  std::optional<FileWriter> pgn;
  pgn_file.claim();
  if (pgn_file) pgn.emplace(outputs().stage(*pgn_file));
  int64_t played = 0;
  options.on_game = [&](const leela::PlayedGame& game) {
    ++played;
    if (pgn) pgn->append(pgn_of(game, played, files));
  };
  ProgressLine line;
  options.on_round = [&](int64_t ended) {
    if (line.is_due()) line.show(fmt::format("{} of {} games have ended", ended, options.games));
  };
  options.stop = &catch_stop_signals();
  const leela::MatchScore score = leela::play_match(nets[0], nets[1], options);
  if (score.games() == 0) throw Error("stopped before any games were scored");
  if (score.games() < options.games) log(fmt::format("stopped after {} games", score.games()));
  Report report = report_of(score, files);
  if (!pgn) return report;
  pgn->commit();
  outputs().commit();
  return report.append({fmt::format("wrote      {}\n", *pgn_file), {{"pgn", *pgn_file}}});
}

}  // namespace

CommandInfo match_command() {
  return {"match", "Play two nets against each other, with no search",
          "tabiya match new.pb.gz old.pb.gz --games 2000 --pgn games.pgn", create<Match>};
}

}  // namespace tabiya::app
