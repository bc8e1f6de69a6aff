#pragma once

#include <chrono>
#include <thread>

#include "tabiya/leela/loader/loader.h"
#include "tabiya/leela/util/workers.h"

namespace tabiya::leela {

inline void throw_if_stopped(const LoaderOptions& options, bool is_idle = false) {
  if (options.gives_up ? options.gives_up(is_idle) : options.stop != nullptr && *options.stop)
    throw Interrupted();
}

/// The stop flag is polled this often, since the signal handler that sets it cannot wake a thread.
inline constexpr std::chrono::milliseconds kStopPoll(50);
inline constexpr std::chrono::milliseconds kRetryPause(500);

inline void pause(std::chrono::milliseconds time, const LoaderOptions& options) {
  for (; time.count() > 0; time -= kStopPoll) {
    throw_if_stopped(options, /*is_idle=*/true);
    std::this_thread::sleep_for(kStopPoll);
  }
}

/// Waits for the job's result. If that throws Interrupted, the job can be awaited again.
template <class Result>
Result await(Job<Result>& job, const LoaderOptions& options) {
  do {
    throw_if_stopped(options);
  } while (!job.wait_for(kStopPoll));
  return job.take();
}

}  // namespace tabiya::leela
