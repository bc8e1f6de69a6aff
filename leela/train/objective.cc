#include "tabiya/leela/train/objective.h"

#include <algorithm>
#include <map>
#include <string>

#include "tabiya/engine/autodiff/grad.h"
#include "tabiya/engine/distributed/all_reduce.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/ops/reduce.h"
#include "tabiya/leela/model/compute_type.h"
#include "tabiya/leela/model/shards.h"

namespace tabiya::leela {
namespace {

Dict<Tensor> sums_of(const Dict<Tensor>& per_position) {
  return tree_map([](const Tensor& x) { return sum(detach(x)); }, per_position);
}

/// Sums small f32 tensors over the ranks in a single all-reduce.
void sum_together(distributed::AllReduce& ranks, const std::vector<Tensor*>& tensors) {
  std::vector<Tensor> flat;
  flat.reserve(tensors.size());
  for (const Tensor* tensor : tensors) flat.push_back(reshape(detach(*tensor), {-1}));
  const Tensor all = concat(flat, 0);
  ranks.sum(all);
  int64_t end = 0;
  for (Tensor* tensor : tensors) {
    end += tensor->size();
    *tensor = reshape(slice(all, 0, end - tensor->size(), end), tensor->shape());
  }
}

}  // namespace

ShardSums::ShardSums(const PositionLosses& losses)
    : positions(losses.total.size()),
      loss(sum(losses.total)),
      terms(sums_of(losses.terms)),
      counts(tree_map([](const Tensor& x) { return sum(cast(x, DType::kF32)); }, losses.known)) {}

Scores mean_scores(const std::vector<ShardSums>& shards, const Penalties::Values& penalties) {
  Scores scores{.loss = penalties.total, .terms = penalties.terms};
  std::map<std::string, double> counts;
  for (const ShardSums& shard : shards) {
    scores.positions += shard.positions;
    for (const auto& [key, count] : shard.counts) counts[key] += count.item<double>();
  }
  const auto positions = static_cast<double>(scores.positions);
  const auto share = [&](const std::string& key, const Tensor& total) {
    return total.item<double>() / (counts.contains(key) ? std::max(counts[key], 1.0) : positions);
  };
  for (const ShardSums& shard : shards) {
    scores.loss += shard.loss.item<double>() / positions;
    for (const auto& [key, total] : shard.terms) scores.terms[key] += share(key, total);
    for (const auto& [key, total] : shard.hits) scores.accuracies[key] += share(key, total);
  }
  return scores;
}

std::vector<ShardSums> BatchGradient::compute(const Network& network, const Batch& batch,
                                              const Tensor& loss_scale, uint64_t dropout_seed,
                                              bool with_hits, RankSlice rank_slice) {
  const ShardPlan plan = ShardPlan::of(network, batch, ShardPlan::Pass::kWithGradient, budget_);
  while (std::ssize(buffers_) < plan.workers()) buffers_.emplace_back(network);
  buffers_.erase(buffers_.begin() + plan.workers(), buffers_.end());
  for (GradientBuffer& buffer : buffers_) buffer.clear();
  filled_ = buffers_.size();
  all_positions_ = std::max(rank_slice.total, batch.size());

  std::vector<ShardSums> sums(plan.shards());
  statistics_.clear();
  plan.run(batch, [&](int worker, int64_t index, const Batch& positions) {
    const Batch shard = positions.on(network.device());
    // The network enables these for its forward pass alone.
    const IntegerMatmuls integers(
        uses_integer_matmuls(network.spec.compute_dtype, network.device()));
    const auto share_of_mean_loss = [&](const Network& traced) {
      TrainingPass pass(network.spec.dropout_rate, dropout_seed,
                        rank_slice.first + plan.first_position(batch, index));
      const Outputs outputs = traced(shard, Network::Keep::kHeads, &pass);
      if (network.has_batch_norms()) statistics_ = pass.statistics_of(traced);
      sums[index] = ShardSums(position_losses(terms_, outputs, shard));
      sums[index].movesleft = sums_of(outputs.movesleft);
      if (with_hits) sums[index].hits = sums_of(position_hits(terms_, outputs, shard));
      const Tensor share = sums[index].loss / all_positions_;
      return loss_scale.defined() ? share * loss_scale : share;
    };
    if (statistics_.empty()) {
      accumulate_grad(share_of_mean_loss, network, buffers_[worker]);
      return;
    }
    Network after_earlier_splits = network;
    swap_statistics(after_earlier_splits);
    accumulate_grad(share_of_mean_loss, after_earlier_splits, buffers_[worker]);
  });
  return sums;
}

ShardSums BatchGradient::sum_over(distributed::AllReduce& ranks, DType dtype,
                                  const std::vector<ShardSums>& shards) {
  std::vector<Tensor> others;
  for (; filled_ > 1; --filled_) others.push_back(buffers_[filled_ - 1].writable_flat());
  ranks.sum_into(buffers_[0].writable_flat(), others, dtype);

  ShardSums total = shards.at(0);
  int64_t own_positions = total.positions;
  for (const ShardSums& shard : std::span(shards).subspan(1)) {
    total = tree_map([](const Tensor& a, const Tensor& b) { return detach(a) + detach(b); }, total,
                     shard);
    own_positions += shard.positions;
  }
  total.positions = all_positions_;
  std::vector<Tensor*> small;
  for_each_leaf(total, [&](Tensor& leaf) { small.push_back(&leaf); });
  for (Tensor& statistic : statistics_) {
    if (!statistic.defined()) continue;
    statistic =
        statistic * (static_cast<double>(own_positions) / static_cast<double>(all_positions_));
    small.push_back(&statistic);
  }
  sum_together(ranks, small);
  return total;
}

void BatchGradient::swap_statistics(Network& network) {
  if (statistics_.empty()) return;
  auto other = statistics_.begin();
  for_each_leaf(network, [&](Tensor& leaf) {
    if (other->defined()) std::swap(leaf, *other);
    ++other;
  });
}

void BatchGradient::settle_statistics(Network& network, const Tensor& skipped) {
  if (statistics_.empty()) return;
  auto old = statistics_.begin();
  for_each_leaf(network, [&](Tensor& leaf) {
    if (old->defined()) leaf = where(skipped, *old, leaf);
    ++old;
  });
  statistics_.clear();
}

}  // namespace tabiya::leela
