#include "tabiya/app/training/progress.h"

#include <fmt/core.h>

#include <algorithm>

#include "tabiya/app/cli/clock.h"
#include "tabiya/app/cli/terminal.h"
#include "tabiya/app/training/stop_signals.h"

namespace tabiya::app {
namespace {

constexpr double kRedrawSeconds = 0.5;
constexpr double kDataWaitShareToShow = 0.1;
constexpr double kSecondsToJudgeWaiting = 10;

/// Lines thin out as a run goes on, so that a week's log stays readable.
double seconds_between_lines(double elapsed) { return std::clamp(elapsed / 10, 5.0, 60.0); }

}  // namespace

void LogListener::notice(const std::string& message) { log(message); }
void LogListener::warning(const std::string& message) { warn(message); }

void Progress::start(const End& end) {
  end_ = end;
  last_step_time_ = seconds_since_start();
}

void Progress::finish() {
  if (recent_.steps > 0) unlogged_line_ = line();
  if (!unlogged_line_.empty()) log(unlogged_line_);
}

void Progress::step(const leela::StepEvent& event) {
  if (output_closed()) request_stop();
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
  const bool redraws = has_status_line();
  const double interval = redraws ? kRedrawSeconds : seconds_between_lines(total_.seconds);
  if (total_.steps > 1 && recent_.seconds < interval) return;
  if (redraws) {
    unlogged_line_ = line();
    show_status(unlogged_line_);
  } else {
    log(line());
  }
  recent_ = {};
}

void Progress::checkpoint(int64_t /*step*/, const std::filesystem::path& folder) {
  last_checkpoint_ = folder.string();
  log("saved the checkpoint " + last_checkpoint_);
}

void Progress::exported(int64_t step, const std::filesystem::path& file) {
  if (step != export_step_) last_exports_.clear();
  export_step_ = step;
  last_exports_.push_back(file.string());
  log(fmt::format("exported step {} to {}", step, file.string()));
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
                      format_duration(left), rate_);
  if (const double share = recent_.data_wait_seconds / recent_.seconds;
      share > kDataWaitShareToShow) {
    text += fmt::format("  {:.0f}% waiting for data", 100 * share);
  }
  return text;
}

}  // namespace tabiya::app
