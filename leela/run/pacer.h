#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>

namespace tabiya::leela {

struct Config;

/// Moves the last step of a run so that the run ends on time, even if the machine's speed changes.
/// Each move goes into the run's config before it takes effect, so the weights still depend only on
/// that config, and a resumed run is exact.
class Pacer {
 public:
  struct Options {
    double seconds = 0;             ///< The time of the whole command.
    std::function<double()> clock;  ///< Returns how much of that has passed.
    int64_t max_steps = std::numeric_limits<int64_t>::max();
    /// It is set when the program has been suspended. That time does not count.
    std::atomic<bool>* was_paused = nullptr;
    /// Stores a schedule that is unchanged before step `from` and ends at `to`, and returns the
    /// config with it. It returns null if it cannot, and then the pacer gives up.
    std::function<const Config*(int64_t from, int64_t to)> reschedule;
  };

  explicit Pacer(Options options);

  /// Whether it is time for revise().
  bool is_due() const;
  /// Call it between steps, after the first. Returns the new config if the end must move.
  const Config* revise(int64_t step, int64_t last_step);

  std::function<void(int64_t last_step)> on_new_end;

 private:
  /// Updates the speed, and returns whether the time since the last call told anything about it.
  bool measure(int64_t step);

  Options options_;
  double deadline_;  ///< When the last step should end.
  double checked_at_;
  std::optional<int64_t> checked_step_;
  std::optional<double> seconds_per_step_;
  bool has_given_up_ = false;
};

}  // namespace tabiya::leela
