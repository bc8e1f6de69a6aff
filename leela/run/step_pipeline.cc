#include "tabiya/leela/run/step_pipeline.h"

#include <exception>
#include <utility>

#include "tabiya/engine/base/profile.h"

namespace tabiya::leela {
namespace {

Batch next_batch(BatchSource& source) {
  const Span span({kWaitingForData});
  return source.next();
}

}  // namespace

void StepPipeline::take_steps(const Callbacks& callbacks) {
  try {
    do {
      step_ahead(callbacks);
    } while (callbacks.may_overlap());
  } catch (...) {
    if (!inside_step_ && trainer_.has_unfinished_step()) finish(callbacks);
    throw;
  }
  finish(callbacks);
}

void StepPipeline::step_ahead(const Callbacks& callbacks) {
  const Stopwatch wait;
  const Batch batch = next_batch(source_);
  const double waited = wait.elapsed().count();
  const int64_t ahead = trainer_.has_unfinished_step() ? 2 : 1;
  const bool with_accuracies =
      callbacks.wants_accuracies(trainer_.step_count() + ahead, trainer_.step_in_epoch() + ahead);
  callbacks.on_start(batch);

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
