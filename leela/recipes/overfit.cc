#include "tabiya/leela/recipes/overfit.h"

#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/train/evaluator.h"
#include "tabiya/leela/train/trainer.h"

namespace tabiya::leela {

void overfit(Config config, const OverfitOptions& options,
             const std::function<void(const OverfitStep&)>& on_step) {
  config.training.swa.reset();
  config.model.compute_dtype = effective_dtype(config.model.compute_dtype, options.device);
  Trainer trainer(config.model, config.training,
                  {.parameters = initial_parameters(config.model, options.seed)}, options.device);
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
