#include "tabiya/leela/recipes/fine_tuning.h"

#include <fmt/core.h>

#include <utility>

#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/play/human.h"
#include "tabiya/leela/recipes/companions.h"
#include "tabiya/leela/run/ledger.h"
#include "tabiya/leela/util/checksum.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

/// A personal run's best weights, before they are blended and learn the held-out games.
constexpr const char* kSelectedNetName = "selected.pb.gz";

bool describes(const PersonalReport& report, const fs::path& net) {
  std::error_code missing;
  return fs::exists(net, missing) && report.checksum == file_checksum(net);
}

/// Within single quotes, YAML gives no character but the quote a meaning.
std::string yaml_string(const std::string& text) {
  std::string quoted = "'";
  for (const char letter : text) quoted.append(letter == '\'' ? 2 : 1, letter);
  return quoted + "'";
}

std::string lichess_bot_config(const fs::path& engine, const fs::path& net) {
  return fmt::format(
      R"(# Fill in the token of a BOT account, and run: python3 lichess-bot.py --config THIS_FILE
token: 'YOUR_TOKEN'
url: 'https://lichess.org/'
engine:
  dir: {}
  name: {}
  protocol: 'uci'
  ponder: false
  uci_options:
    WeightsFile: {}
    Human: true
    Threads: 1
    Hash: 16
challenge:
  concurrency: 1
  variants: ['standard']
  time_controls: ['bullet', 'blitz', 'rapid', 'classical']
  modes: ['casual', 'rated']
)",
      yaml_string(engine.parent_path()), yaml_string(engine.filename()),
      yaml_string(resolved_path(net)));
}

}  // namespace

std::vector<fs::path> FineTuning::nets_in(const fs::path& out) {
  return {out / kBestNetName, out / kSelectedNetName};
}

FineTuning::FineTuning(const Config& config, fs::path out)
    : config_(config), out_(std::move(out)), games_(DatedGames::of(config.loader)) {
  // A file of this name that is not ours is refused here, before the training.
  if (games_) report_ = PersonalReport::read(out_);
}

void FineTuning::prepare(RunOptions& options) {
  options.chooses_best_net = true;
  options.other_nets = nets_in(out_);
  finishing_ = {.run = {.seed = options.seed,
                        .device = options.device,
                        .stop = options.stop,
                        .time_limit = options.time_limit,
                        .checkpoint_interval = options.checkpoint_interval,
                        .checkpoint_steps = options.checkpoint_steps}};
}

void FineTuning::begin(const Run& run, RunListener& listener) {
  if (games_) rewind_companions(out_, run.step(), listener);
  if (!BestNet::is_possible(config_, run)) return;
  best_.emplace(out_ / (games_ ? kSelectedNetName : kBestNetName), config_, run, listener);
  if (games_) best_->prefer_later_weights();
  // Until there is a finished net, the best weights so far stand in for it.
  if (games_ && !(report_ && describes(*report_, out_ / kBestNetName)))
    best_->keep_copy(out_ / kBestNetName);
  best_->update();
}

void FineTuning::after_step() {
  if (best_) best_->update();
}

void FineTuning::end(const Run& run, const TrainSummary& summary) {
  after_step();
  summary_ = summary;
  if (best_ && best_->move_match()) {
    outcome_ = {out_ / kBestNetName, *best_->move_match(), run.step(), best_->step(),
                best_->is_chosen()};
  }
  best_.reset();
}

bool FineTuning::is_current(const PersonalReport& report) const {
  return summary_.steps == 0 && report.step == outcome_->step && report.games == games_->count &&
         describes(report, outcome_->net);
}

std::optional<FineTuning::Outcome> FineTuning::deliver(const fs::path& engine, OutputOwner& outputs,
                                                       RunListener& listener) {
  const auto unfinished = [&]() -> std::optional<Outcome> {
    if (!report_ || !describes(*report_, out_ / kBestNetName)) return outcome_;
    return Outcome{.net = out_ / kBestNetName, .earlier = report_};
  };
  // A stop during the first validation leaves no outcome.
  if (!outcome_ || !games_) return unfinished();
  if (!report_ || !is_current(*report_)) {
    if (summary_.stopped) return unfinished();
    finishing_.companions = companions_in(out_);
    const Net trained = load_weights(out_ / kSelectedNetName, config_.model).net;
    try {
      PersonalNet personal = finish_personal_net(config_, *games_, trained, finishing_, listener);
      RunLedger ledger(config_);
      outputs.write(
          outcome_->net, [&](const fs::path& file) { save_net(file, personal.net); }, &ledger);
      report_ = std::move(personal.report);
    } catch (const Interrupted&) {
      return unfinished();
    }
    report_->step = outcome_->step;
    report_->checksum = file_checksum(outcome_->net);
    outputs.claim_for_update(out_ / kPersonalReportName);
    outputs.write(out_ / kPersonalReportName, report_->json());
  }
  // The user puts a token into this file, so it is never replaced.
  if (std::error_code missing;
      !fs::exists(fs::symlink_status(out_ / kLichessBotConfigName, missing)))
    outputs.write(out_ / kLichessBotConfigName, lichess_bot_config(engine, outcome_->net));

  if (!report_->phases.empty()) {
    outcome_->move_match.positions = report_->phases[0].positions;
    outcome_->move_match.initial = report_->phases[0].move_match.before;
    outcome_->move_match.best = report_->phases[0].move_match.after;
  }
  outcome_->personal = report_;
  return outcome_;
}

std::string lc0_human_flags(double temperature) {
  return fmt::format(
      " --temperature=1 --policy-softmax-temp=1 --temp-cutoff-move={} --temp-endgame={:.2f}",
      kOpeningPlies / 2 + 1, temperature);
}

}  // namespace tabiya::leela
