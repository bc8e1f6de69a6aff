#pragma once

#include <chrono>
#include <exception>
#include <string>

#include "tabiya/leela/records/batch.h"

namespace tabiya::leela {

/// The profile's label for the time spent in next().
inline constexpr const char* kWaitingForData = "waiting for data";

/// Thrown when a source is told to stop while it waits for data. Its state() can still be resumed,
/// and gives the same batches as without the interruption.
struct Interrupted : std::exception {
  const char* what() const noexcept override { return "stopped while waiting for data"; }
};

/// Where one rank's batch lies in the global batch.
struct RankSlice {
  int64_t first = 0;
  int64_t total = 0;  ///< 0 if there is no other rank.
};

/// An endless stream of batches that can be saved and resumed.
class BatchSource {
 public:
  using Deadline =
      std::chrono::time_point<std::chrono::steady_clock, std::chrono::duration<double>>;

  virtual ~BatchSource() = default;

  /// next() and restore() may throw Interrupted.
  virtual Batch next() = 0;
  /// Starts to make the next batch on another thread, for a step on `device`, or returns false. No
  /// batch changes by it. Once it has started, next() must be called before state().
  virtual bool prefetch(Device /*device*/) { return false; }
  /// From that time on, a source may throw Interrupted in place of waiting for games.
  virtual void set_deadline(Deadline /*deadline*/) {}

  /// Returns the loader state, from which restore() resumes after the last batch that next()
  /// returned.
  virtual std::string state() const = 0;
  /// Call it before next(). False if the state is another source's, or no longer fits this one,
  /// which then starts afresh.
  virtual bool restore(const std::string& state) = 0;
};

}  // namespace tabiya::leela
