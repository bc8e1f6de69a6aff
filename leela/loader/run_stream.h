#pragma once

#include <functional>
#include <map>
#include <string>

#include "tabiya/leela/loader/prefetcher.h"
#include "tabiya/leela/loader/stream.h"

namespace tabiya::leela {

/// Returns a loader state from which any loader starts afresh, but counts only the games after
/// `anchor` as new.
std::string anchor_state(const std::string& anchor);
bool is_anchor_state(const std::string& bytes);

/// The training stream, with a state that holds the other outputs' too: metrics read those, and the
/// daemon may count by their pools.
class RunStream final : public BatchSource {
 public:
  /// `streams` holds all outputs, keyed by alias. They and `prefetcher` must outlive this object.
  /// `before_prefetch` is called just before the stages pass to the other thread.
  RunStream(std::map<std::string, Stream*> streams, Prefetcher& prefetcher,
            std::function<void()> before_prefetch)
      : streams_(std::move(streams)),
        prefetcher_(prefetcher),
        before_prefetch_(std::move(before_prefetch)) {}

  Batch next() override;
  bool prefetch(Device device) override;
  void set_deadline(Deadline deadline) override { prefetcher_.set_deadline(deadline); }
  std::string state() const override;
  /// Returns whether the training stream was restored. A pool keeps its count of new games even if
  /// its stream starts afresh.
  bool restore(const std::string& bytes) override;

 private:
  std::map<std::string, Stream*> streams_;
  Prefetcher& prefetcher_;
  std::function<void()> before_prefetch_;
};

}  // namespace tabiya::leela
