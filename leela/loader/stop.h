#pragma once

#include <chrono>
#include <thread>

#include "tabiya/leela/loader/loader.h"

namespace tabiya::leela {

inline void throw_if_stopped(const LoaderOptions& options) {
  if (options.stop != nullptr && options.stop->load()) throw Interrupted();
}

/// A signal handler sets the stop flag, and cannot wake anyone.
inline constexpr std::chrono::milliseconds kStopPoll(50);

/// Half a second, unless it is Interrupted.
inline void pause_before_retry(const LoaderOptions& options) {
  for (int polls = 0; polls < 10; ++polls) {
    throw_if_stopped(options);
    std::this_thread::sleep_for(kStopPoll);
  }
}

}  // namespace tabiya::leela
