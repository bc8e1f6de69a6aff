#pragma once

#include "tabiya/leela/infer/predictor.h"

namespace tabiya::leela {

struct EvaluationSpeed {
  double positions_per_second = 0;
  int threads = 0;
  int64_t flops_per_position = 0;  ///< Those of the model's definition.
  double peak_flops = 0;           ///< That of the narrowest type that is multiplied.

  double share_of_peak() const {
    return positions_per_second * static_cast<double>(flops_per_position) / peak_flops;
  }
};

/// Times evaluation as a search calls it, on positions from the net's own games. On a CPU, each of
/// the engine's threads has its own BatchEvaluator, and the speeds of their median batches add up.
EvaluationSpeed time_evaluation(const Predictor& predictor, int batch_size, double seconds);

}  // namespace tabiya::leela
