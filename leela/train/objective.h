#pragma once

#include <span>
#include <string>
#include <vector>

#include "tabiya/engine/autodiff/gradient_buffer.h"
#include "tabiya/leela/model/losses.h"
#include "tabiya/leela/model/penalties.h"
#include "tabiya/leela/train/scores.h"

namespace tabiya::leela {

/// What one shard adds to the scores. The sums stay on the device until the step is over.
struct ShardSums {
  int64_t positions = 0;
  Tensor loss;
  Dict<Tensor> terms;
  Dict<Tensor> hits;
  Dict<Tensor> movesleft;  ///< The heads' outputs.

  ShardSums() = default;
  explicit ShardSums(const PositionLosses& losses);
};

/// The means over all shards, with the L2 terms.
Scores mean_scores(const std::vector<ShardSums>& shards, const Penalties::Values& penalties);

/// The gradient of a batch's mean loss, less the L2 terms, in one buffer for each worker.
class BatchGradient {
 public:
  explicit BatchGradient(std::vector<HeadLossSpec> terms) : terms_(std::move(terms)) {}

  std::vector<ShardSums> compute(const Network& network, const Batch& batch);

  /// Those that the last compute() filled.
  std::span<GradientBuffer> buffers() { return buffers_; }

 private:
  std::vector<HeadLossSpec> terms_;
  std::vector<GradientBuffer> buffers_;
};

}  // namespace tabiya::leela
