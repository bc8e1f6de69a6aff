#include "tabiya/app/training/selfplay_session.h"

#include <fmt/core.h>

#include "tabiya/app/cli/signals.h"
#include "tabiya/app/web/report_file.h"
#include "tabiya/leela/recipes/distillation.h"
#include "tabiya/leela/recipes/selfplay_loop.h"
#include "tabiya/leela/util/command_text.h"
#include "tabiya/leela/util/folders.h"
#include "tabiya/leela/util/shell.h"

namespace tabiya::app {
namespace {

using leela::shell_word;

/// Shows the loop on stderr, and passes its events on to the monitor.
class RoundLog final : public leela::SelfPlayListener {
 public:
  RoundLog(const leela::Config& config, Monitor& monitor, ReportUpdater& page)
      : config_(config), monitor_(monitor), page_(page) {}

  void notice(const std::string& message) override { log(message); }
  void warning(const std::string& message) override { warn(message); }
  void playing(int64_t round, int64_t games, int64_t planned) override {
    round_ = round;
    monitor_.playing(config_, games, planned);
    show(fmt::format("playing, {} of {} games", games, planned));
  }
  void training(const leela::Run& run) override { monitor_.follow(config_, run, std::nullopt); }
  void sampled(const leela::MetricsHistory& metrics) override { monitor_.sampled(metrics); }
  void step(const leela::StepEvent& event) override {
    monitor_.step(event);
    show(fmt::format("training, step {} of {}  loss {:.4f}", event.step_in_epoch,
                     config_.training.steps_per_epoch, event.result.scores.loss));
  }
  void measured(const std::string& metric, int64_t step, const leela::Scalars& values) override {
    monitor_.measured(metric, step, values);
  }
  void measuring() override { monitor_.epoch_ended(); }
  void round_ended(const leela::SelfPlayState& state) override {
    const leela::SelfPlayRound round = state.last();
    monitor_.round_ended(std::ssize(state.rounds), round.step, round.scalars());
    log(fmt::format("round {}  Elo {}  {} games of {:.0f} plies, {:.0f}% drawn",
                    state.rounds.size(), round.elo.text(), round.games.games,
                    round.games.game_length(), 100 * round.games.draw_share()));
    page_.update_if_due();
  }

 private:
  void show(const std::string& text) {
    if (output_closed()) request_stop();
    if (line_.is_due()) line_.show(fmt::format("round {}: {}", round_, text));
  }

  const leela::Config& config_;
  Monitor& monitor_;
  ReportUpdater& page_;
  ProgressLine line_;
  int64_t round_ = 0;
};

Report report_of(const leela::SelfPlayFolder& folder, const leela::SelfPlayResult& result) {
  const auto& rounds = folder.state.rounds;
  int64_t games = 0;
  for (const leela::SelfPlayRound& round : rounds) games += round.games.games;
  const std::string net = folder.net_of(folder.state.last().net_step);
  Report report = {.json = {{"net", net},
                            {"rounds", rounds.size()},
                            {"games", games},
                            {"elo", result.elo.value},
                            {"elo_low", result.elo.low},
                            {"elo_high", result.elo.high},
                            {"step", folder.state.last().step},
                            {"stopped", result.stopped},
                            {"config", folder.config().source}}};
  if (rounds.empty()) {
    report.text = "No round is finished yet. The games are kept: to go on, repeat the command.\n";
    return report;
  }
  const std::string& book = folder.state.settings.book;
  const std::string shown = leela::short_path(net);
  const int64_t nodes = result.search_nodes;
  std::string with_search = fmt::format(
      "To measure it with a search:\n  {} match {} {} --nodes {} --games 200{}",
      leela::program_word(), shell_word(shown), shell_word(leela::short_path(folder.net_of(0))),
      nodes, book.empty() ? "" : " --book " + shell_word(book));
  if (const std::optional<leela::Elo>& elo = result.search_elo) {
    with_search = fmt::format("Elo against the first net, at {} nodes: {}", nodes, elo->text());
    report.json["search"] = {
        {"nodes", nodes}, {"elo", elo->value}, {"elo_low", elo->low}, {"elo_high", elo->high}};
  }
  report.text = fmt::format(
      "{} round {}, after {} games\n"
      "Elo against the first net, with no search: {}\n"
      "{}\n"
      "To go on, repeat the command{}.\n"
      "Net: {}\n"
      "To play it, give a chess GUI this engine:\n  {} uci --net {}\n",
      result.stopped ? "Stopped after" : "Finished", rounds.size(), games, result.elo.text(),
      with_search, result.has_all_rounds ? " with more --rounds" : "", shown,
      leela::program_word(/*from_any_folder=*/true), shell_word(net));
  return report;
}

}  // namespace

Report train_by_selfplay(TrainingCommand& command, leela::PresetRequest request,
                         const SelfPlayFlags& flags, std::optional<int64_t> rounds,
                         bool keeps_games) {
  leela::RunOptions options = command.run_options();
  command.complete(request);
  leela::SelfPlayFolder folder(
      request, options.seed,
      [&](const auto& settings) { return flags.over(settings, command.config_flags.encoding); },
      command.outputs());
  const leela::Config& config = folder.config();
  warn(config.warnings);
  folder.state.keeps_games = folder.state.keeps_games || keeps_games;
  if (command.machine.given_seed && options.seed != folder.state.seed)
    log(fmt::format("the run keeps the seed that it began with, {}", folder.state.seed));
  command.open_log(config);
  command.machine.devices.announce(config.model.compute_dtype);
  if (!rounds && !request.seconds)
    log("the run goes on until Ctrl-C, since it has no --time or --rounds");
  options.stop = &catch_stop_signals();
  announce_stops();
  if (request.seconds) *request.seconds -= seconds_since_start();
  ReportUpdater page(request.out);
  RoundLog listener(config, command.monitor, page);
  if (const auto& done = folder.state.rounds; !done.empty())
    command.monitor.round_ended(std::ssize(done), done.back().step, done.back().scalars());
  Report report = report_of(folder, leela::run_selfplay(folder, {rounds, request.seconds}, options,
                                                        command.job, listener));
  if (folder.state.rounds.empty()) return report;
  return report.append(page.finish()).append(play_report(request.out));
}

Report train_on_teachers_games(TrainingCommand& command, leela::PresetRequest request,
                               const SelfPlayFlags& flags) {
  if (leela::has_preset_run(request.out) &&
      leela::holds_games_of(request.data, request.teacher.value())) {
    log("using the teacher's games in " + request.data.string() +
        "; to play with other settings, use another --out");
    return command.train_preset(request);
  }
  command.open_preset(request);  // A bad request is refused before the games are played.
  if (leela::has_preset_run(request.out)) {
    throw Error(request.out.string() + ": holds a run on games that the teacher did not play",
                "to go on with it, give its --data or --pgn again; or use another --out");
  }
  const leela::GameOrder order = leela::teachers_games(
      request, flags.over({.nodes = 1}, command.config_flags.encoding), command.machine.seed());
  for (const std::string& name : leela::entry_names(request.data)) {
    if (name.starts_with('.') || name.starts_with(order.prefix)) continue;
    throw Error((request.data / name).string() + ": is in the way of the teacher's games",
                "to learn from the games there, name them with --data; or use another --out");
  }
  log("the teacher plays games into " + request.data.string());
  const PlayedGames played = play_games(command, order, request.device, command.job);
  if (played.stopped) {
    return {"Stopped before training. The games are kept: to go on, repeat the command.\n",
            {{"step", 0}, {"stopped", true}}};
  }
  if (played.tally.games == 0)
    throw Error("the teacher has finished no game", "give it more --time");
  return command.train_preset(request);
}

Report student_report(const RunCommand& command, const leela::Config& config,
                      const std::string& student, const std::string& teacher) {
  log("comparing the net with its teacher");
  if (command.job.group != nullptr) command.job.group->excuse();
  const auto [agreement, positions, match] =
      leela::judge_student(config, student, teacher, command.machine.devices.open(), &stop_flag());
  Report report;
  Json json = Json::object();
  if (positions > 0) {
    report.text =
        fmt::format("It has the teacher's first move in {:.1f}% of {} held-out positions\n",
                    100 * agreement, positions);
    json = {{"agreement", agreement}, {"positions", positions}};
  }
  if (match.games() > 0) {
    const leela::Elo elo = leela::Elo().plus(match);
    report.text += fmt::format("Elo against the teacher, over {} games with no search: {}\n",
                               match.games(), elo.text());
    json.update({{"games", match.games()},
                 {"elo", elo.value},
                 {"elo_low", elo.low},
                 {"elo_high", elo.high}});
  }
  report.json["teacher"] = json;
  return report;
}

}  // namespace tabiya::app
