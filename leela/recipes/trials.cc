#include "tabiya/leela/recipes/trials.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "tabiya/leela/run/changes.h"
#include "tabiya/leela/run/metrics/measures.h"
#include "tabiya/leela/run/resume.h"
#include "tabiya/leela/train/evaluator.h"
#include "tabiya/leela/train/trainer.h"

namespace tabiya::leela {
namespace {

Trainer trainer_for(Config& config, std::vector<float> rates, Device device,
                    RunListener& listener) {
  Checkpoint saved =
      load_latest_checkpoint(config.training.checkpoint_path, CheckpointParts::kAll, listener)
          .value();
  require_same_model(config, saved);
  fit_moments(config, saved, listener);
  saved.state.average.clear();
  config.training.swa.reset();
  config.training.schedule = {{{.starting_step = saved.state.step - saved.state.schedule_lag,
                                .durations = std::vector<int64_t>(rates.size(), 1),
                                .rates = std::move(rates)}}};
  return {config.model, config.training, std::move(saved.state), device};
}

}  // namespace

std::vector<float> SweepRates::list() const {
  std::vector<float> rates(warm_up_steps, static_cast<float>(warm_up_rate));
  for (int64_t i = 0; i < steps; ++i) {
    rates.push_back(static_cast<float>(std::clamp(start * std::pow(multiplier, i), kMin, kMax)));
  }
  return rates;
}

std::vector<SweepRow> sweep_rates(Config config, BatchSource& batches, const SweepOptions& options,
                                  RunListener& listener) {
  Trainer trainer = trainer_for(config, options.rates, options.device, listener);
  trainer.seed_dropout(options.seed);
  std::vector<SweepRow> rows;
  while (rows.size() < options.rates.size() && !(options.stop != nullptr && *options.stop)) {
    StepResult result;
    try {
      result = trainer.step(batches.next());
    } catch (const Interrupted&) {
      break;
    }
    if (result.overflowed) continue;
    if (result.skipped) {
      listener.notice(fmt::format(
          "the sweep ends at the learning rate {:.3g}, where the gradient is no longer finite",
          result.rate));
      break;
    }
    SweepRow& row = rows.emplace_back(SweepRow{result.rate, result.scores.loss});
    if (!options.tests.empty()) {
      row.test_loss =
          measure_losses(config, trainer.state().parameters, options.tests, options.device)
              .at("loss");
    }
    if (options.on_step) options.on_step(rows);
  }
  return rows;
}

void overfit(Config config, const OverfitOptions& options,
             const std::function<void(const OverfitStep&)>& on_step) {
  config.training.swa.reset();
  config.model.compute_dtype = effective_dtype(config.model.compute_dtype, options.device);
  Trainer trainer(config.model, config.training,
                  {.parameters = random_parameters(config, options.seed)}, options.device);
  trainer.seed_dropout(options.seed);
  for (int64_t i = 0; i < options.steps_per_batch * (options.second ? 2 : 1); ++i) {
    OverfitStep step = {.is_on_second = i >= options.steps_per_batch};
    step.trained = trainer.step(step.is_on_second ? *options.second : options.first).scores;
    if (options.second) {
      const Evaluator evaluator(config.model, config.training.losses, trainer.state().parameters,
                                options.device);
      step.other = evaluator.score(step.is_on_second ? options.first : *options.second);
    }
    on_step(step);
    if (options.stop != nullptr && *options.stop) return;
  }
}

}  // namespace tabiya::leela
