#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <vector>

#include "tabiya/leela/loader/loader.h"
#include "tabiya/leela/util/workers.h"

namespace tabiya::leela {

/// Draws a loader's next training batch on a thread of its own, and decides when the loader gives
/// up a draw. The stages are still used by one thread at a time: their owner calls wait() first.
///
/// That thread never waits for games, and a stop lets it finish its batch. So the loader passes
/// through the same states as it would without the thread.
class Prefetcher {
 public:
  /// While it lives, a stop gives the caller's own draws a moment to finish, as it does a prefetch.
  class Grace {
   public:
    Grace(Prefetcher& owner, bool is_given) : owner_(owner) { owner_.has_grace_ = is_given; }
    ~Grace() { owner_.has_grace_ = false; }

   private:
    Prefetcher& owner_;
  };

  /// Returns the options for the stages, which must not outlive this object.
  LoaderOptions connected(LoaderOptions options);
  void set_deadline(BatchSource::Deadline deadline) { deadline_ = deadline; }

  /// `draw` gives nothing if it would have to wait for games.
  void start(std::function<std::optional<Batch>()> draw, Device device);
  /// Whether start() has been called, and neither take() nor cancel() since.
  bool is_started() const { return job_.has_value(); }
  /// Waits until the thread has left the stages, and delivers the messages that they gave it.
  void wait();
  /// Returns the thread's batch, if it has drawn one, or throws what the draw threw.
  std::optional<Batch> take();
  /// Ends a draw at once, and drops its batch.
  void cancel();

 private:
  bool gives_up(bool is_idle);
  void join();

  const std::atomic<bool>* stop_ = nullptr;
  BatchSource::Deadline deadline_ = BatchSource::Deadline::max();
  std::atomic<bool> is_drawing_ = false;
  std::atomic<bool> is_cancelled_ = false;
  std::atomic<bool> has_grace_ = false;
  /// It is set when a draw first sees the stop, and cleared with each training batch.
  std::atomic<BatchSource::Deadline> end_of_grace_ = BatchSource::Deadline::max();
  std::vector<std::function<void()>> messages_;
  std::optional<Job<std::optional<Batch>>> job_;
  Workers thread_{1};
};

}  // namespace tabiya::leela
