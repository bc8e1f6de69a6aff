#include "tabiya/leela/loader/prefetcher.h"

#include <algorithm>
#include <utility>

#include "tabiya/engine/backends/backend.h"
#include "tabiya/engine/base/threads.h"

namespace tabiya::leela {
namespace {

using Clock = std::chrono::steady_clock;

/// After a stop, a draw that takes this much longer is given up, since its disk may have hung.
constexpr std::chrono::seconds kStopGrace(2);

}  // namespace

LoaderOptions Prefetcher::connected(LoaderOptions options) {
  using Tell = std::function<void(const std::string&)>;
  stop_ = options.stop;
  options.gives_up = [this](bool is_idle) { return gives_up(is_idle); };
  // The owner's thread repeats a draw that has to wait, and says so then.
  if (const Tell tell = options.waiting ? options.waiting : options.notice) {
    options.waiting = [this, tell](const std::string& text) {
      if (!is_drawing_) tell(text);
    };
  }
  for (Tell* callback : {&options.notice, &options.warning}) {
    if (!*callback) continue;
    *callback = [this, tell = *callback](const std::string& text) {
      if (!is_drawing_) return tell(text);
      messages_.emplace_back([tell, text] { tell(text); });
    };
  }
  return options;
}

bool Prefetcher::gives_up(bool is_idle) {
  const bool is_stopped = stop_ != nullptr && *stop_;
  if (is_cancelled_ || (is_idle && (is_drawing_ || is_stopped || Clock::now() >= deadline_)))
    return true;
  if (!is_stopped || !(is_drawing_ || has_grace_)) return is_stopped;
  end_of_grace_ = std::min<BatchSource::Deadline>(end_of_grace_, Clock::now() + kStopGrace);
  return Clock::now() >= end_of_grace_.load();
}

void Prefetcher::start(std::function<std::optional<Batch>()> draw, Device device) {
  job_ = thread_.start([this, draw = std::move(draw), device]() -> std::optional<Batch> {
    const SingleThreaded beside_the_pool;
    const TensorsForUpload pinned(device);
    is_drawing_ = true;
    try {
      return draw();
    } catch (const Interrupted&) {
      return std::nullopt;
    }
  });
}

void Prefetcher::join() {
  while (job_ && !job_->wait_for(kStopGrace)) {
  }
  is_drawing_ = false;
}

void Prefetcher::wait() {
  join();
  for (const auto& deliver : std::exchange(messages_, {})) deliver();
}

std::optional<Batch> Prefetcher::take() {
  wait();
  end_of_grace_ = BatchSource::Deadline::max();
  return job_ ? std::exchange(job_, std::nullopt)->take() : std::nullopt;
}

void Prefetcher::cancel() {
  is_cancelled_ = true;
  join();
  job_.reset();
  is_cancelled_ = false;
}

}  // namespace tabiya::leela
