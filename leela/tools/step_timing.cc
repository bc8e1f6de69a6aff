#include "tabiya/leela/tools/step_timing.h"

#include <fmt/core.h>

#include <algorithm>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/base/threads.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/run/stopwatch.h"
#include "tabiya/leela/train/trainer.h"

namespace tabiya::leela {

StepTimes time_steps(const Config& config, const std::function<Batch()>& next_batch,
                     const TimingOptions& options) {
  const Stopwatch watch;
  const auto now = [&] { return watch.elapsed().count(); };
  ModelSpec model = config.model;
  model.compute_dtype = effective_dtype(model.compute_dtype, options.device);
  Trainer trainer(model, config.training, {.parameters = initial_parameters(model, options.seed)},
                  options.device);
  // The few overflows of f16 do not move the median.
  const auto check = [&](const StepResult& result) {
    if (!options.refuses_skipped_steps || !result.skipped || result.overflowed) return;
    throw Error(fmt::format("the gradient of {} is not finite at step {}",
                            result.first_bad_parameter, trainer.step_count()),
                "lower the config's learning rate");
  };
  // As in a run, a GPU is one step ahead of the host.
  const auto timed_step = [&] {
    const double start = now();
    if (const auto before = trainer.step_ahead(next_batch())) check(*before);
    return now() - start;
  };

  const double warm_at = now() + options.warm_up_seconds;
  check(trainer.step(next_batch()));
  StepTimes times = {.first_step = now()};
  if (options.device.kind != Device::Kind::kCpu) timed_step();  // It has no step to wait for.
  while (now() < warm_at) timed_step();

  if (options.after_warm_up) options.after_warm_up();
  const double end = now() + options.seconds;
  while (times.seconds.size() < options.min_steps || now() < end)
    times.seconds.push_back(timed_step());
  check(trainer.finish());
  std::ranges::sort(times.seconds);
  return times;
}

double estimate_steps_per_second(const Config& config, Device device, int64_t batch_size) {
  constexpr int64_t kFlopsForEachThread = 50'000'000'000;
  const int64_t cheap =
      kFlopsForEachThread * thread_count() / training_flops_per_position(config.model);
  const int64_t least = config.model.batch_multiple();
  const int64_t size = device.kind == Device::Kind::kCpu
                           ? std::min(std::max(cheap / least * least, least), batch_size)
                           : batch_size;
  const Batch batch = synthetic_batch(size, 0);
  const double seconds =
      time_steps(config, [&] { return Batch(batch); }, {.device = device}).median();
  return static_cast<double>(size) / static_cast<double>(batch_size) / seconds;
}

}  // namespace tabiya::leela
