#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

namespace tabiya::leela {

/// Lets other threads stop one search, or end its pondering. The search's clock starts when this is
/// made.
class SearchControl {
 public:
  /// The search also stops once `*interrupt` is true, unless it is in wait_for_release().
  explicit SearchControl(bool ponders = false, const std::atomic<bool>* interrupt = nullptr)
      : interrupt_(interrupt), is_pondering_(ponders) {}

  void stop() {
    const std::lock_guard lock(mutex_);
    is_stopped_ = true;
    changed_.notify_all();
  }
  /// The opponent has played the expected move, so the player's own clock starts.
  void ponder_hit() {
    const std::lock_guard lock(mutex_);
    if (is_pondering_) pondered_seconds_ = seconds();
    is_pondering_ = false;
    changed_.notify_all();
  }

  bool is_stopped() const { return is_stopped_ || (interrupt_ != nullptr && *interrupt_); }
  bool is_pondering() const { return is_pondering_; }
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  /// The time since pondering ended.
  double seconds_on_clock() const { return is_pondering_ ? 0 : seconds() - pondered_seconds_; }

  /// Waits until the move may be announced: for a stop, or for a ponder hit if that is enough.
  void wait_for_release(bool needs_stop) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return is_stopped_ || (!needs_stop && !is_pondering_); });
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
  const std::atomic<bool>* interrupt_;
  std::atomic<bool> is_stopped_ = false;
  std::atomic<bool> is_pondering_;
  std::atomic<double> pondered_seconds_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
};

}  // namespace tabiya::leela
