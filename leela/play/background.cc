#include "tabiya/leela/play/background.h"

#include "tabiya/leela/util/workers.h"

namespace tabiya::leela {

void run_in_background(int threads, const std::function<void(const std::atomic<bool>& stop)>& work,
                       const std::function<bool()>& poll) {
  constexpr std::chrono::milliseconds kPollPeriod(50);
  std::atomic<bool> stop = false;
  Workers workers(threads);
  std::vector<Job<void>> jobs;
  const auto or_stop = [&](const auto& function) {
    try {
      function();
    } catch (...) {
      stop = true;
      throw;
    }
  };
  const auto poll_once = [&] {
    if (!poll()) stop = true;
  };
  or_stop([&] {
    poll_once();
    for (int i = 0; i < threads; ++i)
      jobs.push_back(workers.start([&work, &stop, or_stop] { or_stop([&] { work(stop); }); }));
    for (Job<void>& job : jobs) {
      while (!job.wait_for(kPollPeriod)) poll_once();
      job.take();
    }
  });
  poll();
}

}  // namespace tabiya::leela
