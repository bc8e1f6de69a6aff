#include "tabiya/app/training/progress.h"

#include <fmt/core.h>

#include "tabiya/app/cli/signals.h"
#include "tabiya/leela/util/command_text.h"
#include "tabiya/leela/util/duration.h"

namespace tabiya::app {
namespace {

constexpr double kDataWaitShareToShow = 0.1;
constexpr double kSecondsToJudgeWaiting = 10;

}  // namespace

void SaveLog::checkpoint(int64_t /*step*/, const std::filesystem::path& folder) {
  log("saved the checkpoint " + leela::short_path(folder));
}

void SaveLog::exported(int64_t step, const std::filesystem::path& file) {
  log(fmt::format("exported step {} to {}", step, leela::short_path(file)));
}

void Progress::start(const End& end) {
  end_ = end;
  last_step_time_ = seconds_since_start();
}

void Progress::finish() { recent_.steps > 0 ? log(line()) : line_.keep(); }

void Progress::step(const leela::StepEvent& event) {
  if (output_closed()) request_stop();
  if (monitor != nullptr) monitor->step(event);
  if (event.result.skipped) return;

  // The first wait fills the reservoir, and says nothing of the speed to come.
  const double first_wait = total_.steps == 0 ? event.data_wait_seconds : 0;
  last_step_time_ += first_wait;
  if (end_.seconds) *end_.seconds -= first_wait;
  const double now = seconds_since_start();
  for (Tally* tally : {&total_, &recent_}) {
    ++tally->steps;
    tally->positions += event.result.scores.positions;
    tally->loss += event.result.scores.loss;
    tally->seconds += now - last_step_time_;
    tally->data_wait_seconds += event.data_wait_seconds - first_wait;
  }
  if (total_.steps == 1) first_ = total_;
  last_step_time_ = now;
  step_ = event.step;
  rate_ = event.result.rate;
  last_loss_ = event.result.scores.loss;
  show();
  if (after_step) after_step();
}

void Progress::show() {
  if (!warned_of_waiting_ && total_.seconds > kSecondsToJudgeWaiting &&
      total_.data_wait_seconds > total_.seconds / 2) {
    warned_of_waiting_ = true;
    warn(
        "most of the time goes to waiting for data\n"
        "  fix: raise the unpacker's position_sampling_rate, or put the games on a faster disk");
  }
  if (total_.steps > 1 && !line_.is_due()) return;
  line_.show(line());
  recent_ = {};
}

void Progress::checkpoint(int64_t step, const std::filesystem::path& folder) {
  last_checkpoint_ = folder.string();
  SaveLog::checkpoint(step, folder);
}

void Progress::exported(int64_t step, const std::filesystem::path& file) {
  if (step != export_step_) last_exports_.clear();
  export_step_ = step;
  last_exports_.push_back(file.string());
  SaveLog::exported(step, file);
}

double Progress::positions_per_second() const {
  if (total_.steps == 0) return 0;
  const Tally cold = total_.steps > 1 ? first_ : Tally();
  return static_cast<double>(total_.positions - cold.positions) / (total_.seconds - cold.seconds);
}

std::string Progress::line() const {
  std::string text = fmt::format("step {}", step_);
  if (end_.step) text += fmt::format("/{}", *end_.step);
  const double left = end_.step ? static_cast<double>(*end_.step - step_) * total_.seconds /
                                      static_cast<double>(total_.steps)
                                : *end_.seconds - total_.seconds;
  text += fmt::format("  train loss {:.4f}  {:.0f} positions/s  {} left  lr {:.3g}",
                      recent_.loss / static_cast<double>(recent_.steps),
                      static_cast<double>(recent_.positions) / recent_.seconds,
                      leela::format_duration(left), rate_);
  if (const double share = recent_.data_wait_seconds / recent_.seconds;
      share > kDataWaitShareToShow) {
    text += fmt::format("  {:.0f}% waiting for data", 100 * share);
  }
  return text;
}

}  // namespace tabiya::app
