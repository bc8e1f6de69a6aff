#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "tabiya/engine/base/threads.h"

namespace tabiya::cpu {

/// Items of equal work, which threads take so that none waits long for a slower one. Who takes
/// which varies from run to run, so no result may depend on that.
class SharedItems {
 public:
  /// A worker is given at least `grain` of them.
  SharedItems(int64_t count, int64_t grain) : owners_(count, grain), taken_(count) {}

  /// Each worker owns one part.
  const Partition& owners() const { return owners_; }

  /// False if another worker has.
  bool take(int64_t item) { return !taken_[item].exchange(true, std::memory_order_relaxed); }

  /// For a worker that is done with its own, which end at `end`: the next worker's, from the last,
  /// until the two meet.
  void take_others(int64_t end, const auto& work) {
    const int64_t count = std::ssize(taken_);
    const int64_t share = count / owners_.parts();
    for (int64_t back = share; back-- > 0 && take((end + back) % count);)
      work((end + back) % count);
  }

  /// The owner's items, and then others.
  void take_all(int64_t begin, int64_t end, const auto& work) {
    for (int64_t item = begin; item < end; ++item) {
      if (take(item)) work(item);
    }
    take_others(end, work);
  }

 private:
  Partition owners_;
  std::vector<std::atomic<bool>> taken_;
};

}  // namespace tabiya::cpu
