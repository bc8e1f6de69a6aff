#include "tabiya/app/daemon/monitor.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "tabiya/app/cli/signals.h"
#include "tabiya/app/training/settings.h"
#include "tabiya/leela/loader/metrics_json.h"
#include "tabiya/leela/util/plural.h"

namespace tabiya::app {
namespace {

constexpr double kPaceSeconds = 5;
constexpr double kSecondsBetweenLines = 1;
constexpr double kDataWaitShareThatLimits = 0.1;

/// Converts to protobuf's form of JSON, where integers are strings and empty lists are left out.
Json restyled(const Json& json) {
  if (json.is_number_integer()) return json.dump();
  if (!json.is_structured()) return json;
  Json result(json.type());
  for (const auto& [key, value] : json.items()) {
    if (json.is_array())
      result.push_back(restyled(value));
    else if (!value.is_array() || !value.empty())
      result[key] = restyled(value);
  }
  return result;
}

Json protobuf_json(const leela::LoaderMetrics& metrics) {
  return restyled({{"stage_metrics", leela::stage_metrics_json(metrics)}});
}

}  // namespace

void Monitor::Pace::add(const leela::StepEvent& event) {
  const double kept = std::exp(-event.seconds / kPaceSeconds);
  *this = {kept * steps + 1, kept * positions + static_cast<double>(event.result.scores.positions),
           kept * seconds + event.seconds, kept * data_wait_seconds + event.data_wait_seconds};
}

Json Monitor::status() const {
  const std::lock_guard lock(mutex_);
  if (!is_set_up_) return Json::object();
  return {{"dataloader_1_second", protobuf_json(last_second_)},
          {"dataloader_total", protobuf_json(total_)},
          {"dataloader_update_secs", total_.seconds},
          {"training_schedule", schedule_json()},
          {"training", training_json()}};
}

void Monitor::begin_setup() {
  const std::lock_guard lock(mutex_);
  cycle_began_at_ = seconds_since_start();
}

void Monitor::follow(const leela::Config& config, const leela::Run& run, leela::Loader& loader,
                     leela::NewGames& new_games) {
  run_ = &run;
  new_games_ = &new_games;
  loader.metrics();
  const int64_t games = new_games.count();
  const std::lock_guard lock(mutex_);
  is_set_up_ = true;
  name_ = config.name;
  epoch_steps_ = config.training.steps_per_epoch;
  read_run(games);
}

void Monitor::follow(const leela::Config& config, const leela::Run& run,
                     std::optional<int64_t> last_step) {
  run_ = &run;
  const std::lock_guard lock(mutex_);
  is_set_up_ = true;
  name_ = config.name;
  epoch_steps_ = config.training.steps_per_epoch;
  last_step_ = last_step;
  epoch_began_at_ = seconds_since_start();
  read_run(games_);
}

void Monitor::playing(const leela::Config& config, int64_t games, int64_t planned) {
  const std::lock_guard lock(mutex_);
  is_set_up_ = is_playing_ = true;
  name_ = config.name;
  games_ = games;
  games_wanted_ = planned;
}

void Monitor::round_ended(int64_t round, int64_t step, const leela::Scalars& values) {
  const std::lock_guard lock(mutex_);
  step_ = step;
  selfplay_ = values;
  selfplay_["round"] = round;
}

void Monitor::sampled(const leela::MetricsHistory& metrics) {
  const std::lock_guard lock(mutex_);
  last_second_ = metrics.last_bucket(1);
  total_ = metrics.total();
}

void Monitor::failed(const std::string& message) {
  const std::lock_guard lock(mutex_);
  error_ = message;
}

void Monitor::step(const leela::StepEvent& event) {
  const leela::StepResult& result = event.result;
  const int64_t games = stop_flag() || new_games_ == nullptr ? games_ : new_games_->known();
  {
    const std::lock_guard lock(mutex_);
    read_run(games);
    pace_.add(event);
    if (result.skipped) return;
    result_ = result;
  }
  warn_of_fallbacks(run_->device());
  if (new_games_ == nullptr) return;
  if (!result.ended_epoch && seconds_since_start() < logged_at_ + kSecondsBetweenLines) return;
  logged_at_ = seconds_since_start();
  std::string line = fmt::format("step {}  loss {:.4f}", event.step, result.scores.loss);
  for (const auto& [key, loss] : result.scores.terms) line += fmt::format("  {} {:.4f}", key, loss);
  log(line + fmt::format("  grad norm {:.3g}", result.gradient_norm));
}

void Monitor::measured(const std::string& metric, int64_t step, const leela::Scalars& values) {
  // The training batch has fields of its own.
  if (!values.contains("loss") || values.contains("grad_norm")) return;
  const std::lock_guard lock(mutex_);
  streams_[metric] = {step, values.at("loss")};
}

void Monitor::waiting(int64_t games) {
  if (games < run_->games_wanted() && !std::exchange(told_of_waiting_, true)) {
    log(fmt::format("waiting for new games: {} of {} have come", games, run_->games_wanted()));
  }
  const std::lock_guard lock(mutex_);
  read_run(games);
}

void Monitor::epoch_began() {
  told_of_waiting_ = false;
  log(run_->step_in_epoch() > 0 ? fmt::format("finishing the epoch, from step {}", run_->step())
                                : fmt::format("training an epoch from step {}, with {}",
                                              run_->step(), leela::count_of(games_, "new game")));
  const int64_t games = new_games_->known();
  const std::lock_guard lock(mutex_);
  epoch_began_at_ = seconds_since_start();
  read_run(games);
}

void Monitor::epoch_ended() {
  const std::lock_guard lock(mutex_);
  const double now = seconds_since_start();
  ++epochs_;
  last_epoch_seconds_ = now - *std::exchange(epoch_began_at_, std::nullopt);
  last_cycle_seconds_ = now - std::exchange(cycle_began_at_, now);
  read_run(games_);
}

void Monitor::read_run(int64_t games) {
  games_ = games;
  if (new_games_ != nullptr) games_wanted_ = run_->games_wanted();
  step_ = run_->step();
  step_in_epoch_ = run_->step_in_epoch();
  skipped_steps_ = run_->skipped_steps();
  is_saving_ = run_->is_saving();
  error_ = run_->save_failure();
}

const char* Monitor::stage() const {
  return epoch_began_at_ ? "TRAINING" : is_playing_ ? "PLAYING" : "WAITING FOR DATA";
}

Json Monitor::schedule_json() const {
  const double now = seconds_since_start();
  return {{"current_stage", stage()},
          {"completed_epochs_since_start", epochs_},
          {"new_chunks_since_training_start", games_},
          {"chunks_to_wait", games_wanted_},
          {"total_uptime_seconds", now},
          {"current_training_time_seconds", now - epoch_began_at_.value_or(now)},
          {"previous_training_time_seconds", last_epoch_seconds_},
          {"current_cycle_time_seconds", now - cycle_began_at_},
          {"previous_cycle_time_seconds", last_cycle_seconds_}};
}

Json Monitor::training_json() const {
  const char* state = !error_.empty()                  ? "ERROR"
                      : !epoch_began_at_ && is_saving_ ? "EXPORTING"
                                                       : stage();
  Json::array_t streams;
  for (const auto& [name, last] : streams_) {
    streams.emplace_back(Json{{"name", name}, {"step", last.first}, {"loss", last.second}});
  }
  Json json = {{"name", name_},
               {"stage", state},
               {"step", step_},
               {"step_in_epoch", step_in_epoch_},
               {"steps_per_network", epoch_steps_},
               {"skipped_steps", skipped_steps_},
               {"limited_by", limiting_stage()},
               {"streams", std::move(streams)}};
  if (!error_.empty()) json.push_back({"error", error_});
  if (!selfplay_.is_null()) json.push_back({"selfplay", selfplay_});
  if (!result_) return json;
  const auto steps_left =
      static_cast<double>(last_step_        ? *last_step_ - step_
                          : epoch_began_at_ ? std::max<int64_t>(epoch_steps_ - step_in_epoch_, 0)
                                            : 0);
  json.update({{"loss", result_->scores.loss},
               {"unweighted_losses", result_->scores.terms},
               {"grad_norm", result_->gradient_norm},
               {"lr", double{result_->rate}},
               {"positions_per_s", pace_.positions / pace_.seconds},
               {"data_wait_share", pace_.data_wait_seconds / pace_.seconds},
               {"seconds_left", steps_left * pace_.seconds / pace_.steps}});
  return json;
}

std::string Monitor::limiting_stage() const {
  if (!epoch_began_at_) return "new games";
  if (result_ && pace_.data_wait_seconds <= kDataWaitShareThatLimits * pace_.seconds)
    return "training";
  std::pair<double, std::string> busiest = {0, "training"};
  for (const leela::StageMetrics& stage : last_second_.stages) {
    double seconds = 0;
    for (const auto& [name, load] : stage.loads) seconds += load.load_seconds;
    if (seconds > busiest.first) busiest = {seconds, stage.name};
  }
  return busiest.second;
}

}  // namespace tabiya::app
