#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tabiya/engine/autodiff/gradient_buffer.h"
#include "tabiya/leela/model/gpu_budget.h"
#include "tabiya/leela/model/losses.h"
#include "tabiya/leela/model/penalties.h"
#include "tabiya/leela/records/batch_source.h"
#include "tabiya/leela/train/scores.h"

namespace tabiya::distributed {
class AllReduce;
}

namespace tabiya::leela {

/// What one shard adds to the scores. The sums stay on the device until the step is over.
struct ShardSums {
  int64_t positions = 0;
  Tensor loss;
  Dict<Tensor> terms;
  Dict<Tensor> counts;  ///< The positions that have a target, for the terms where some may not.
  Dict<Tensor> hits;
  Dict<Tensor> movesleft;  ///< The heads' outputs.

  ShardSums() = default;
  explicit ShardSums(const PositionLosses& losses);

  static void children(auto& self, auto&& visit) {
    visit("loss", self.loss);
    visit("terms", self.terms);
    visit("counts", self.counts);
    visit("hits", self.hits);
    visit("movesleft", self.movesleft);
  }
};

/// Returns the means over all shards, including the L2 terms. A term and its hits leave out the
/// positions that a forfeit has left without a target. The total loss is the one that is trained
/// on.
Scores mean_scores(const std::vector<ShardSums>& shards, const Penalties::Values& penalties);

/// The gradient of a batch's mean loss, without the L2 terms, in one buffer for each worker.
class BatchGradient {
 public:
  BatchGradient(std::vector<HeadLossSpec> terms, const std::optional<GpuBudget>& budget)
      : terms_(std::move(terms)), budget_(budget) {}

  /// Sends each shard to the network's device, and does not wait for it. The gradient, but not the
  /// sums, is multiplied by `loss_scale` (f32 []) if that is defined.
  std::vector<ShardSums> compute(const Network& network, const Batch& batch,
                                 const Tensor& loss_scale, uint64_t dropout_seed = 0,
                                 bool with_hits = false, RankSlice rank_slice = {});

  /// After compute(), this sums the gradient over the ranks, in `dtype`, and averages the batch
  /// norm statistics. Returns the sums of all ranks' shards.
  ShardSums sum_over(distributed::AllReduce& ranks, DType dtype,
                     const std::vector<ShardSums>& shards);

  /// Puts the batch norm statistics from the last compute() into the network, and keeps the old
  /// ones.
  void swap_statistics(Network& network);
  /// After swap_statistics(), this restores the old statistics if `skipped` (bool []) is true.
  void settle_statistics(Network& network, const Tensor& skipped);

  /// Returns the buffers that the last compute() filled.
  std::span<GradientBuffer> buffers() { return std::span(buffers_).first(filled_); }

 private:
  std::vector<HeadLossSpec> terms_;
  std::optional<GpuBudget> budget_;
  std::vector<GradientBuffer> buffers_;
  size_t filled_ = 0;
  int64_t all_positions_ = 0;  ///< The total over all ranks.
  /// One entry per leaf, which is undefined for a parameter. The list may be empty.
  std::vector<Tensor> statistics_;
};

}  // namespace tabiya::leela
