#include "tabiya/app/cli/clock.h"

#include <fmt/chrono.h>

#include <chrono>
#include <ctime>

namespace tabiya::app {
namespace {

using Clock = std::chrono::steady_clock;

// No clock of ours runs while the shared libraries are linked, so processor time is used instead.
const double kLinkingSeconds = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
const Clock::time_point kStart = Clock::now();

}  // namespace

double seconds_since_start() {
  return kLinkingSeconds + std::chrono::duration<double>(Clock::now() - kStart).count();
}

std::string local_time() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  return fmt::format("{:%F %T}", local);
}

}  // namespace tabiya::app
