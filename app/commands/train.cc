#include <fmt/format.h>

#include "tabiya/app/cli/signals.h"
#include "tabiya/app/daemon/channel.h"
#include "tabiya/app/dashboard/dashboard.h"
#include "tabiya/app/data/game_flags.h"
#include "tabiya/app/training/selfplay_session.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/recipes/base_net.h"
#include "tabiya/leela/recipes/selfplay_folder.h"
#include "tabiya/leela/run/gate.h"
#include "tabiya/leela/run/ledger.h"
#include "tabiya/leela/tools/run_tools.h"
#include "tabiya/leela/util/folders.h"

namespace tabiya::app {
namespace {

struct Train : TrainingCommand {
  Choice preset{*this, "--preset", choice("NAME", leela::preset_names()),
                "Start from a built-in model and recipe: tiny, medium or bt4",
                excludes(config_flags.file)};
  Flag from{*this,
            "--from",
            "NET",
            "Fine-tune this net; given several or a folder, take those that fit the games best",
            {.count = Count::kList, .excludes = {&config_flags.file, &preset}}};
  Flag pgn{*this,
           "--pgn",
           "PATH",
           "Games in PGN, in place of --data",
           {.count = Count::kList, .excludes = {&config_flags.file, &config_flags.data}}};
  Output out{*this, "--out", "DIR",
             "With --preset or --from: the folder for the config, checkpoints and nets",
             excludes(config_flags.file)};
  Output output{*this, "--output", "NET", "With --config: also write the last weights there"};
  Text batches{*this, "--batches", "FILE",
               "Train on this batch file, in order and repeatedly, in place of games",
               instead_of_games()};
  Integer steps{*this, "--steps", integer(1, kMaxStep),
                "Train N more steps; with --out, make the run N steps long"};
  Number time{*this, "--time", duration(), "Train for this long, as in 90s, 20m or 2h30m",
              excludes(steps)};
  Integer until{*this, "--until", integer(0, kMaxStep), "Train up to step N",
                excludes(steps, time)};
  Switch resume_only{*this, "--resume-only",
                     "Fail if there is no checkpoint, and do not start a run"};
  Overwrite overwrite{*this, {}, "Let --output and --trace replace a file, but never an input"};
  PgnFlags filters{*this};
  Text teacher{*this, "--teacher", "NET",
               "Learn this net's outputs; with no games given, it plays them"};
  Switch selfplay{*this, "--selfplay", "Play, train and measure in rounds, with no games given",
                  excludes(config_flags.file, config_flags.data, pgn, teacher, steps, from_step)};
  Integer rounds{*this, "--rounds", integer(1, 1'000'000), "End self-play after N rounds in all",
                 needs(selfplay)};
  Switch keep_games{*this, "--keep-games", "Keep the games that leave self-play's window",
                    needs(selfplay)};
  SelfPlayFlags play{*this};
  Switch dashboard{*this, "--dashboard", "Show the run on a dashboard", excludes(json)};
  Switch status{*this, "--status", "Print the daemon's status lines on stdout, before the result",
                excludes(json, dashboard)};

  Train() {
    config_flags.encoding.help =
        "The encoding of the config, the PGN or the book, as in windows-1251";
    for (Flag* flag : filters.all()) flag->rules.needs = {&pgn};
    for (Flag* flag : std::vector<Flag*>{&batches, &until, &resume_only, &no_upload})
      flag->rules.excludes.insert(flag->rules.excludes.end(), {&preset, &from});
    selfplay.rules.excludes.insert(selfplay.rules.excludes.end(), {&profile.table, &profile.trace});
  }

  bool plays_games() const {
    return selfplay || (teacher && !config_flags.file && !config_flags.data && pgn.given.empty());
  }
  Report run() override;
  Report with_config();
  Report write_output(const leela::Config& config, const leela::RunOptions& options);
  Report without_config();
  Report with_pgn(leela::PresetRequest request);
};

Report Train::run() {
  if (!config_flags.file && !preset && from.given.empty())
    throw UsageError("--config or --preset or --from is required");
  if (overwrite && !output && !profile.trace)
    throw UsageError("--overwrite has no effect without --output or --trace",
                     "to start a run over, use `tabiya init --overwrite`");
  for (const Flag* flag : play.all()) {
    if (!flag->given.empty() && !plays_games())
      throw UsageError(flag->name + " needs --selfplay, or --teacher with no games given");
  }
  if (dashboard) {
    std::vector<std::string> words = words_of(flags, dashboard);
    words.insert(words.begin(), {"train", status.name});
    return run_dashboard({words});
  }
  if (teacher && config_flags.file)
    config_flags.set.take("training.teacher.net=" + leela::config_literal(*teacher));
  batch_file = batches;
  return on_all_ranks({&steps, &time, &until, &preset, &from, &out}, [this] {
    std::optional<Channel> channel;
    if (status) channel.emplace([this] { return monitor.status(); }, /*has_config=*/true);
    return config_flags.file ? with_config() : without_config();
  });
}

Report Train::with_config() {
  leela::Goal goal;
  if (steps) goal = leela::MoreSteps{*steps};
  if (until) goal = leela::UntilStep{*until};
  if (time) goal = leela::ForDuration{std::chrono::duration<double>(*time)};
  leela::RunOptions options = run_options();
  options.may_start = !resume_only && !is_upstream;
  options.config_flags += batches.shell_text();
  if (output) {
    // The TensorFlow trainer adds this extension too.
    if (!std::filesystem::path(*output).has_extension()) *output += ".pb.gz";
    leela::require_weights_name(*output);
  }
  const leela::Config config = read_config();
  if (output) {
    const leela::RunLedger ledger(config);
    outputs().claim(*output, &ledger);
    leela::require_playable(config, *output);
  }
  options.device = machine.devices.follow(config);
  Result result = train(config, options, goal, {});
  if (output && !result.stopped) result.report.append(write_output(config, options));
  if (teacher && !result.stopped && leela::names_a_message(result.net) && !result.net.empty())
    result.report.append(student_report(*this, config, result.net, *teacher));
  return result.report;
}

Report Train::write_output(const leela::Config& config, const leela::RunOptions& options) {
  const std::string& file = *output;
  const leela::Net net = leela::load_output_weights(config, listener);
  leela::require_exportable(config, options.config_flags, net, file);
  leela::RunLedger ledger(config);
  write_weights(*this, file, net, &ledger);
  return {fmt::format("Weights: {}\n", file), {{"output", file}}};
}

Report Train::without_config() {
  if (!config_flags.data && pgn.given.empty() && !plays_games())
    throw UsageError("--data or --pgn is required", "with no games, use --selfplay or --teacher");
  if (output)
    throw UsageError("--output has no effect with " + (preset ? preset.name : from.name),
                     "name the run's folder with --out");
  if (config_flags.encoding && pgn.given.empty() && !play.book)
    throw UsageError("--encoding has no effect without --config, --pgn or --book");
  if (!out) throw UsageError("--out is required");
  if (steps.value_or(0) > leela::kMaxPresetSteps)
    throw UsageError(fmt::format("--steps: a preset takes at most {}", leela::kMaxPresetSteps));
  const std::vector<std::filesystem::path> nets = leela::find_nets(from.given);
  if (nets.size() > 1 && plays_games())
    throw UsageError("--from names several nets, and there are no games to choose one by");
  for (const std::filesystem::path& net : nets) outputs().add_input(net);
  const leela::PresetRequest request = {
      .name = preset.value_or(leela::kFineTuning),
      .from = nets.empty() ? std::nullopt : std::optional(nets.front()),
      .candidates = nets,
      .data = config_flags.data.value_or(std::filesystem::path(*out) / "games"),
      .out = *out,
      .steps = steps,
      .seconds = time,
      .batch_size = config_flags.batch_size,
      .teacher = teacher};
  if (selfplay) return train_by_selfplay(*this, request, play, rounds, keep_games);
  if (leela::has_selfplay_run(*out))
    throw Error(*out + ": holds a self-play run",
                "to go on with it, give --selfplay; or use another --out");
  if (plays_games()) return train_on_teachers_games(*this, request, play);
  return pgn.given.empty() ? train_preset(request) : with_pgn(request);
}

Report Train::with_pgn(leela::PresetRequest request) {
  const leela::ImportSpec spec = filters.spec(pgn, config_flags.encoding, machine.threads);
  request.awaits_pgn = true;
  open_preset(request);  // A bad request is refused before the conversion.
  request.awaits_pgn = false;
  std::string settings;
  for (const Flag* flag : filters.all()) {
    for (const std::string& value : flag->given)
      settings += fmt::format("{} {}\n", flag->name, value);
  }
  if (!spec.encoding.empty()) settings += fmt::format("--encoding {}\n", spec.encoding);
  const leela::PgnOrigin origin(spec.files, settings);
  // The games of a pipe could not be had again, so they stay even if the run is refused.
  const bool keeps_games = leela::PgnOrigin::exists_in(request.data) || origin.has_pipe();
  Report conversion;
  if (const Interruptible interruptible;
      const auto counts = leela::provide_pgn_games(spec, origin, request, outputs(), listener,
                                                   conversion_progress())) {
    const Report converted = conversion_report(*counts);
    log(converted.text + "wrote      " + request.data.string());
    conversion.json["pgn"] = converted.json;
  }
  return train_preset(request,
                      keeps_games ? std::vector<std::string>() : leela::entry_names(request.data))
      .append(conversion);
}

}  // namespace

CommandInfo train_command() {
  return {"train", "Resume a run, or start one, from a config, a preset or a net",
          "tabiya train --preset tiny --data games --out run --time 10m", create<Train>};
}

}  // namespace tabiya::app
