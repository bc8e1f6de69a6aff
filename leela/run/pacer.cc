#include "tabiya/leela/run/pacer.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace tabiya::leela {
namespace {

// Some time is kept for the last checkpoint, export and validation.
constexpr double kReserveShare = 0.05;
constexpr double kMaxReserveSeconds = 60;

constexpr double kChecksPerRun = 50;
constexpr double kMinCheckSeconds = 0.1;

// Each move adds a line to the config, so an error is left while there is much time to correct it.
constexpr double kToleranceOfTheWhole = 0.01;
constexpr double kToleranceOfTheRest = 0.1;

}  // namespace

Pacer::Pacer(Options options)
    : options_(std::move(options)),
      deadline_(options_.seconds - std::min(kReserveShare * options_.seconds, kMaxReserveSeconds)),
      checked_at_(options_.clock()) {}

bool Pacer::is_due() const {
  const double period = std::max(options_.seconds / kChecksPerRun, kMinCheckSeconds);
  return !has_given_up_ && (!checked_step_ || options_.clock() - checked_at_ >= period);
}

bool Pacer::measure(int64_t step) {
  const double now = options_.clock();
  const double seconds = now - std::exchange(checked_at_, now);
  // The time up to the first call includes the loader's start.
  const auto steps = static_cast<double>(step - std::exchange(checked_step_, step).value_or(step));
  if (options_.was_paused != nullptr && options_.was_paused->exchange(false)) {
    deadline_ += std::max(seconds - steps * seconds_per_step_.value_or(0), 0.0);
    return false;
  }
  if (steps == 0) return false;
  seconds_per_step_ = (seconds / steps + seconds_per_step_.value_or(seconds / steps)) / 2;
  return true;
}

const Config* Pacer::revise(int64_t step, int64_t last_step) {
  if (!measure(step)) return nullptr;
  const double left = deadline_ - checked_at_;
  const double needed = static_cast<double>(last_step - step) * *seconds_per_step_;
  if (std::abs(needed - left) <=
      std::max(kToleranceOfTheWhole * options_.seconds, kToleranceOfTheRest * left)) {
    return nullptr;
  }
  const auto room = static_cast<double>(options_.max_steps - step);
  const int64_t end =
      step + static_cast<int64_t>(std::max(std::min(left / *seconds_per_step_, room), 1.0));
  if (end == last_step) return nullptr;
  const Config* config = options_.reschedule(step, end);
  has_given_up_ = config == nullptr;
  if (config != nullptr && on_new_end) on_new_end(end);
  return config;
}

}  // namespace tabiya::leela
