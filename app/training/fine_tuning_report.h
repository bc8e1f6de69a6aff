#pragma once

#include "tabiya/app/cli/command.h"
#include "tabiya/leela/recipes/fine_tuning.h"

namespace tabiya::app {

/// Reports the move match, and for a personal net its phases, repertoire and temperature.
Report fine_tuning_report(const leela::FineTuning::Outcome& outcome);

}  // namespace tabiya::app
