#pragma once

#include <atomic>
#include <functional>

namespace tabiya::leela {

/// Runs `work` on `threads` new threads, and returns when all have ended. Meanwhile the caller's
/// thread calls `poll` several times a second, and once at the end. The flag that `work` gets
/// becomes true once `poll` has returned false, or anything has thrown. The first exception is
/// thrown again.
void run_in_background(int threads, const std::function<void(const std::atomic<bool>& stop)>& work,
                       const std::function<bool()>& poll);

}  // namespace tabiya::leela
