#include "tabiya/leela/run/step_pipeline.h"

#include <exception>
#include <utility>

#include "tabiya/engine/base/profile.h"
#include "tabiya/engine/base/threads.h"
#include "tabiya/leela/model/parameters.h"

namespace tabiya::leela {
namespace {

Batch next_batch(BatchSource& source) {
  const Span span({kWaitingForData});
  return source.next();
}

}  // namespace

// On a CPU the drawing thread takes its time from one of the pool's, so with few threads it gains
// nothing. It also makes a stop one step later, which only a small model's steps are worth.
bool prefetch_pays(const ModelSpec& model, Device device) {
  constexpr int kMinThreads = 4;
  // Assembling a position takes about 1% of the time of this arithmetic on one thread.
  constexpr int64_t kMaxFlopsPerThread = 25'000'000;
  if (device.kind != Device::Kind::kCpu) return true;
  return thread_count() >= kMinThreads &&
         training_flops_per_position(model) <= kMaxFlopsPerThread * thread_count();
}

StepPipeline::StepPipeline(Trainer& trainer, BatchSource& source, Ranks& ranks,
                           const ModelSpec& model, Device device)
    : trainer_(trainer),
      source_(source),
      ranks_(ranks),
      device_(device),
      prefetches_(prefetch_pays(model, device)) {}

void StepPipeline::take_steps(const Callbacks& callbacks) {
  const bool overlaps = device_.kind != Device::Kind::kCpu;
  try {
    do {
      step_ahead(callbacks, prefetches_);
      if (!overlaps) finish(callbacks);
    } while (is_prefetching_ || (overlaps && callbacks.goes_on_after(1)));
  } catch (...) {
    if (!inside_step_) drain(callbacks);
    throw;
  }
  if (overlaps) finish(callbacks);
}

void StepPipeline::drain(const Callbacks& callbacks) {
  try {
    if (is_prefetching_) step_ahead(callbacks, /*may_prefetch=*/false);
  } catch (...) {
    if (inside_step_) throw;  // Otherwise the first failure is the one to report.
  }
  if (trainer_.has_unfinished_step()) finish(callbacks);
}

void StepPipeline::step_ahead(const Callbacks& callbacks, bool may_prefetch) {
  const Stopwatch wait;
  is_prefetching_ = false;
  const Batch batch = next_batch(source_);
  const double waited = wait.elapsed().count();
  const int64_t ahead = trainer_.has_unfinished_step() ? 2 : 1;
  const bool with_accuracies =
      callbacks.wants_accuracies(trainer_.step_count() + ahead, trainer_.step_in_epoch() + ahead);
  callbacks.on_start(batch);
  is_prefetching_ = may_prefetch && callbacks.goes_on_after(ahead) && source_.prefetch(device_);

  // The batch has been drawn, so it is trained on even if the report of the previous step throws.
  std::exception_ptr failure;
  inside_step_ = true;
  trainer_.step_ahead(batch, {with_accuracies, ranks_.begin_step(with_accuracies)},
                      [&](const StepResult& previous) {
                        try {
                          report(previous, callbacks);
                        } catch (...) {
                          failure = std::current_exception();
                        }
                      });
  ranks_.end_step();
  inside_step_ = false;
  unfinished_ = {.step_in_epoch = trainer_.step_in_epoch() + 1, .data_wait_seconds = waited};
  if (failure) std::rethrow_exception(failure);
}

void StepPipeline::finish(const Callbacks& callbacks) {
  inside_step_ = true;
  const StepResult result = trainer_.finish();
  inside_step_ = false;
  report(result, callbacks);
}

void StepPipeline::report(const StepResult& result, const Callbacks& callbacks) {
  unfinished_.result = result;
  unfinished_.step = trainer_.step_count();
  unfinished_.seconds = std::exchange(since_step_, {}).elapsed().count();
  callbacks.on_finish(unfinished_);
}

}  // namespace tabiya::leela
