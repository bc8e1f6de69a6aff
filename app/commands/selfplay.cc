#include <fmt/core.h>

#include "tabiya/app/play/selfplay_flags.h"
#include "tabiya/app/training/settings.h"

namespace tabiya::app {
namespace {

struct SelfPlay : Command {
  Text net{*this, "--net", "NET", "The net that plays both sides", kRequired};
  Integer games{*this, "--games", integer(1, 10'000'000),
                "The games that the folder is to hold; those that it has are kept", kRequired};
  Output folder{*this, "--output", "DIR", "Where the games go", kRequired};
  SelfPlayFlags play{*this};
  Choice encoding{*this, "--encoding", encoding_name(),
                  "The book's encoding, as in utf-16le (default: Unicode or Windows-1252)",
                  needs(play.book)};
  MachineFlags machine{*this};

  Report run() override {
    const auto [tally, new_positions, seconds, stopped] =
        play_games(*this,
                   {.net = *net,
                    .settings = play.over({}, encoding),
                    .seed = machine.seed(),
                    .folder = *folder,
                    .end = *games},
                   machine.apply());
    if (stopped) log("stopped; to play the other games, repeat the command");
    const double speed = static_cast<double>(new_positions) / seconds;
    Report report = {fmt::format("games      {}\npositions  {}\n", tally.games, tally.positions),
                     {{"games", tally.games},
                      {"positions", tally.positions},
                      {"positions_per_s", speed},
                      {"draws", tally.draws},
                      {"stopped", stopped},
                      {"output", *folder}}};
    if (tally.games == 0) return report;
    report.text += fmt::format("drawn      {:.0f}%\n", 100 * tally.draw_share());
    if (play.resign) {
      report.append(
          {fmt::format("resigning  would have been wrong in {} of {} games that went on\n",
                       tally.wrong_calls, tally.played_out),
           {{"played_out", tally.played_out}, {"wrong_resignations", tally.wrong_calls}}});
    }
    if (new_positions > 0) report.text += fmt::format("speed      {:.0f} positions/s\n", speed);
    report.text += fmt::format("wrote      {}\n", *folder);
    return report;
  }
};

}  // namespace

CommandInfo selfplay_command() {
  return {"selfplay", "Let a net play itself, and write the games for training",
          "tabiya selfplay --net net.pb.gz --games 1000 --output games", create<SelfPlay>};
}

}  // namespace tabiya::app
