#include <fmt/core.h>

#include "tabiya/app/training/settings.h"
#include "tabiya/leela/tools/run_tools.h"

namespace tabiya::app {
namespace {

struct Backfill : ConfigCommand {
  Flag metrics{*this,
               "--metrics",
               "NAME",
               "Metrics of the config that have an npz_filename",
               {.required = true, .count = Count::kList}};
  Integer min_step{*this, "--min-step", integer(0, kMaxStep), "The first step to take"};
  Integer max_step{*this, "--max-step", integer(0, kMaxStep), "The last step to take"};
  Text rules{*this, "--migration-config", "FILE", "Rules for checkpoints of an earlier model"};
  Switch add_new{*this, "--add-new", "Give those checkpoints fresh weights for what they lack"};

  Backfill() { hide({&config_flags.data, &config_flags.batch_size}); }

  Report run() override {
    const leela::BackfillOptions options = {.metrics = metrics.given,
                                            .first_step = min_step.value_or(0),
                                            .last_step = max_step.value_or(kMaxStep),
                                            .migration = {rules, add_new, machine.seed()},
                                            .device = machine.apply()};
    const leela::Config config = config_flags.read();
    machine.devices.announce(config.model.compute_dtype);
    const std::vector<int64_t> steps = leela::backfill_metrics(config, options, listener);
    return {fmt::format("Recorded steps {} to {} in {}\n", steps.front(), steps.back(),
                        config.metrics.folder),
            {{"steps", steps}}};
  }
};

}  // namespace

CommandInfo backfill_command() {
  return {"backfill", "Record metrics for the checkpoints that a run has kept",
          "tabiya backfill --config run.textproto --metrics validation", create<Backfill>};
}

}  // namespace tabiya::app
