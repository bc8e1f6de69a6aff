#pragma once

#include "tabiya/app/cli/command.h"
#include "tabiya/leela/infer/predictor.h"

namespace tabiya::app {

struct PrecisionFlag : Choice {
  PrecisionFlag(Command& command, leela::Precision usual_precision, Rules flag_rules = {});
  leela::Precision get() const;

  leela::Precision usual;
};

}  // namespace tabiya::app
