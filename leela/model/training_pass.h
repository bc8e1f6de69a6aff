#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "tabiya/engine/nn/batch_norm.h"
#include "tabiya/engine/tree/tree.h"

namespace tabiya::leela {

/// What a shard's forward pass does only in training. Layers take a pointer to it, which is null in
/// inference.
class TrainingPass {
 public:
  /// Dropout's masks depend on the step's seed and on a position's index in the batch, and not on
  /// the sharding.
  TrainingPass(float dropout_rate, uint64_t dropout_seed, int64_t first_position)
      : dropout_rate_(dropout_rate), dropout_seed_(dropout_seed), first_position_(first_position) {}

  bool drops_out() const { return dropout_rate_ != 0; }
  Tensor drop_out(const Tensor& x);
  Tensor normalize(const BatchNorm& norm, const Tensor& x, Activation activation);

  /// Returns, for each leaf of `network`, its updated value if it is a batch norm statistic, or
  /// else an undefined tensor. `network` must be the object that was run, not a copy.
  std::vector<Tensor> statistics_of(const auto& network) const {
    std::vector<Tensor> leaves;
    for_each_leaf(network, [&](const Tensor& leaf) {
      const auto found = next_.find(&leaf);
      leaves.push_back(found == next_.end() ? Tensor() : found->second);
    });
    return leaves;
  }

 private:
  float dropout_rate_;
  uint64_t dropout_seed_;
  int64_t first_position_;
  uint64_t dropouts_ = 0;
  std::map<const Tensor*, Tensor> next_;
};

}  // namespace tabiya::leela
