#include "tabiya/engine/base/threads.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "tabiya/engine/base/cgroup.h"
#include "tabiya/engine/base/denormals.h"
#include "tabiya/engine/base/waiting.h"

namespace tabiya {
namespace {

thread_local bool inside_worker = false;
thread_local bool single_threaded = false;

class Pool {
 public:
  ~Pool() { stop(); }

  int size() const { return size_; }

  void resize(int size) {
    const std::lock_guard lock(busy_);
    if (size != size_) stop();
    size_ = size;
  }

  void run(int count, FunctionRef<void(int)> work) {
    const std::lock_guard lock(busy_);
    while (std::ssize(helpers_) < count - 1) start_helper();
    work_ = work;
    pending_ = count - 1;
    for (int i = 0; i < count - 1; ++i) wake(*helpers_[i]);
    std::exception_ptr failure = execute(0);
    for (int left = pending_; left != 0; left = pending_) wait_for_change(pending_, left);
    for (int i = 0; i < count - 1 && !failure; ++i) failure = helpers_[i]->failure;
    if (failure) std::rethrow_exception(failure);
  }

 private:
  struct alignas(64) Helper {
    std::atomic<int> turn = 0;
    std::exception_ptr failure;
    std::thread thread;
  };

  static void wake(Helper& helper) {
    ++helper.turn;
    helper.turn.notify_one();
  }

  std::exception_ptr execute(int worker) {
    const FlushDenormals flush;
    std::exception_ptr failure;
    inside_worker = true;
    try {
      work_(worker);
    } catch (...) {
      failure = std::current_exception();
    }
    inside_worker = false;
    return failure;
  }

  void start_helper() {
    auto helper = std::make_unique<Helper>();
    helper->thread = std::thread([this, &self = *helper, worker = std::ssize(helpers_) + 1] {
      for (int seen = 0;;) {
        wait_for_change(self.turn, seen);
        seen = self.turn;
        if (!work_) return;
        self.failure = execute(static_cast<int>(worker));
        if (--pending_ == 0) pending_.notify_one();
      }
    });
    helpers_.push_back(std::move(helper));
  }

  void stop() {
    work_ = {};
    for (const auto& helper : helpers_) {
      wake(*helper);
      helper->thread.join();
    }
    helpers_.clear();
  }

  std::mutex busy_;
  std::atomic<int> size_ = usable_cores();
  std::vector<std::unique_ptr<Helper>> helpers_;
  FunctionRef<void(int)> work_;
  std::atomic<int> pending_ = 0;
};

Pool& pool() {
  static Pool instance;
  return instance;
}

}  // namespace

int usable_cores() {
  cpu_set_t mask;
  int64_t cores = sched_getaffinity(0, sizeof mask, &mask) == 0
                      ? CPU_COUNT(&mask)
                      : static_cast<int>(std::thread::hardware_concurrency());
  cores = std::min(cores, cgroup_limits().cores.value_or(cores));
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

int thread_count() { return pool().size(); }

void set_thread_count(int count) {
  if (count < 1) {
    throw std::invalid_argument("set_thread_count: count must be at least 1, found " +
                                std::to_string(count));
  }
  if (inside_worker) throw std::logic_error("set_thread_count: called from inside a worker");
  pool().resize(count);
}

int team_size() { return inside_worker || single_threaded ? 1 : thread_count(); }

SingleThreaded::SingleThreaded() : was_single_(std::exchange(single_threaded, true)) {}

SingleThreaded::~SingleThreaded() { single_threaded = was_single_; }

void run_workers(int count, FunctionRef<void(int)> work) {
  if (count < 1 || count > team_size()) {
    throw std::invalid_argument("run_workers: count must be in 1.." + std::to_string(team_size()) +
                                ", found " + std::to_string(count));
  }
  if (inside_worker) {
    work(0);
  } else if (count == 1) {
    const FlushDenormals flush;
    work(0);
  } else {
    pool().run(count, work);
  }
}

Partition::Partition(int64_t count, int64_t grain, int64_t alignment)
    : count_(count),
      alignment_(alignment),
      parts_(static_cast<int>(std::clamp<int64_t>(count / std::max(grain, alignment),
                                                  count > 0 ? 1 : 0, team_size()))) {}

void Partition::run(FunctionRef<void(int, int64_t, int64_t)> work) const {
  if (parts_ == 0) return;
  const int64_t units = (count_ + alignment_ - 1) / alignment_;
  const auto edge = [&](int part) { return std::min(count_, units * part / parts_ * alignment_); };
  run_workers(parts_, [&](int part) { work(part, edge(part), edge(part + 1)); });
}

void parallel_for(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> work) {
  Partition(count, grain).run([&](int, int64_t begin, int64_t end) { work(begin, end); });
}

}  // namespace tabiya
