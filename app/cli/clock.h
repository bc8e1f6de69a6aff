#pragma once

#include <string>

namespace tabiya::app {

/// Monotonic seconds since the process started.
double seconds_since_start();

/// Returns the local time, as in "2026-01-31 23:59:59".
std::string local_time();

}  // namespace tabiya::app
