#pragma once

#include <cstdint>
#include <optional>

#include "tabiya/engine/base/function_ref.h"
#include "tabiya/leela/model/gpu_budget.h"
#include "tabiya/leela/model/network.h"
#include "tabiya/leela/records/batch.h"

namespace tabiya::leela {

/// How a batch is split into shards and spread over the threads. The plan is only scheduling, and
/// is a pure function of its arguments, so a run is reproducible bit for bit.
///
/// With several workers, each takes whole shards through the model on its own thread. With one, the
/// shards run one at a time and each op is spread over all threads.
class ShardPlan {
 public:
  struct Load {
    int64_t weight_bytes;
    DType activations = DType::kF32;
    bool with_gradient = true;  ///< Then each further worker costs as many bytes as the weights.
  };

  ShardPlan(int64_t batch_size, int threads, const Load& load);
  /// The plan for a GPU: one worker, and as few shards as possible.
  static ShardPlan in_turn(int64_t batch_size, int64_t max_positions);

  /// The plan for training a tower. Its splits affect the results, since each is batch-normalized
  /// as a whole. Throws an Error unless the batch divides into equal splits.
  static ShardPlan of_splits(const ModelSpec& model, int64_t batch_size);

  enum class Pass : uint8_t { kForward, kWithGradient };
  /// The plan for this network on the threads in use, or on the GPU that `budget` describes.
  static ShardPlan of(const Network& network, const Batch& batch, Pass pass,
                      const std::optional<GpuBudget>& budget);

  int workers() const { return workers_; }
  int64_t shards() const { return shards_; }
  int64_t first_position(const Batch& batch, int64_t shard) const {
    return batch.size() * shard / shards_;
  }

  /// Calls `work` for each shard. Shards are numbered in the batch's order, and each worker takes
  /// its own in that order.
  void run(const Batch& batch,
           FunctionRef<void(int worker, int64_t index, const Batch& shard)> work) const;

 private:
  ShardPlan(int workers, int64_t shards) : workers_(workers), shards_(shards) {}

  int workers_;
  int64_t shards_;
};

}  // namespace tabiya::leela
