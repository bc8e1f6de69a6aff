#include "tabiya/engine/base/work_stealing.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <vector>

#include "tabiya/engine/base/threads.h"
#include "tabiya/engine/base/waiting.h"

namespace tabiya {
namespace {

class WorkStealing {
 public:
  explicit WorkStealing(int workers) : working_(workers) {}

  /// Runs the others' pieces once this worker's own task has ended. Returns when all tasks have.
  void help() {
    ++free_;
    if (--working_ == 0) announce();
    for (int seen = news_; working_ > 0; seen = news_) {
      if (!run_piece(nullptr)) wait_for_change(news_, seen);
    }
  }

  /// Calls `work(piece, pieces)` for each of up to `most` pieces.
  void share(int64_t most, FunctionRef<void(int, int)> work) {
    const int helpers = recruit(most - 1);
    if (helpers == 0) return work(0, 1);
    Task task{.work = work, .pieces = helpers + 1, .unfinished = helpers + 1};
    {
      const std::lock_guard lock(mutex_);
      tasks_.push_back(&task);
    }
    announce();
    execute(task, 0);
    // A helper may have been descheduled, so the owner itself runs the pieces that none has begun.
    for (int seen = news_; task.unfinished > 0; seen = news_) {
      if (!run_piece(&task)) wait_for_change(news_, seen);
    }
    free_ += helpers;
    if (task.failure) std::rethrow_exception(task.failure);
  }

 private:
  struct Task {
    FunctionRef<void(int, int)> work;
    int pieces;
    std::atomic<int> unfinished;
    int taken = 1;  ///< The owner takes the first piece.
    std::exception_ptr failure;
  };

  int recruit(int64_t most) {
    for (int free = free_; free > 0 && most > 0;) {
      const auto hired = static_cast<int>(std::min<int64_t>(free, most));
      if (free_.compare_exchange_weak(free, free - hired)) return hired;
    }
    return 0;
  }

  /// Runs a piece of that task, or of any task if it is null. Returns false if there is none.
  bool run_piece(const Task* wanted) {
    std::unique_lock lock(mutex_);
    const auto found = wanted != nullptr ? std::ranges::find(tasks_, wanted) : tasks_.begin();
    if (found == tasks_.end()) return false;
    Task& task = **found;
    const int piece = task.taken++;
    if (task.taken == task.pieces) tasks_.erase(found);
    lock.unlock();
    execute(task, piece);
    return true;
  }

  void execute(Task& task, int piece) {
    try {
      task.work(piece, task.pieces);
    } catch (...) {
      const std::lock_guard lock(mutex_);
      task.failure = std::current_exception();
    }
    if (--task.unfinished == 0) announce();  // From here on, the task may be gone.
  }

  void announce() {
    ++news_;
    news_.notify_all();
  }

  std::atomic<int> working_;
  std::atomic<int> free_ = 0;  ///< Idle helpers that no task has reserved.
  std::atomic<int> news_ = 0;
  std::mutex mutex_;          ///< Guards the list, and each task's `taken` and `failure`.
  std::vector<Task*> tasks_;  ///< The tasks with pieces left to take.
};

thread_local WorkStealing* own_group = nullptr;

/// While it lives, the thread works on its own task. The destructor helps the other workers, also
/// after a throw.
class Membership {
 public:
  explicit Membership(WorkStealing& group) : group_(group) { own_group = &group; }
  ~Membership() {
    own_group = nullptr;
    group_.help();
  }
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;

 private:
  WorkStealing& group_;
};

}  // namespace

void run_with_work_stealing(int count, FunctionRef<void(int)> work) {
  if (count == 1) return run_workers(1, work);
  WorkStealing group(count);
  run_workers(count, [&](int worker) {
    const Membership membership(group);
    work(worker);
  });
}

void run_with_help(int64_t count, int64_t grain, int64_t alignment,
                   FunctionRef<void(int64_t, int64_t)> work) {
  if (own_group == nullptr) return run_workers(1, [&](int) { work(0, count); });
  const int64_t units = (count + alignment - 1) / alignment;
  own_group->share(count / std::max(grain, alignment), [&](int piece, int pieces) {
    const auto edge = [&](int i) { return std::min(count, units * i / pieces * alignment); };
    work(edge(piece), edge(piece + 1));
  });
}

}  // namespace tabiya
