#pragma once

// Where a command's batches come from.

#include <cstdint>
#include <memory>

#include "tabiya/app/training/settings.h"
#include "tabiya/leela/train/batch_source.h"

namespace tabiya::app {

struct Batches {
  std::unique_ptr<leela::BatchSource> source;
  int64_t count_to_evaluate = 0;  ///< A source never ends; for a file, this is one pass.
};

/// The batches of --batches, in order and cycling. Without that flag it is a UsageError.
Batches open_batches(const Arguments& arguments, const leela::Config& config,
                     const Settings& settings);

}  // namespace tabiya::app
