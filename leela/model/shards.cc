#include "tabiya/leela/model/shards.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/base/threads.h"
#include "tabiya/engine/base/work_stealing.h"

namespace tabiya::leela {
namespace {

/// Most weights see one row per position, and each shard streams them and their gradients from
/// memory, so shards must not be small. But each position keeps its activations until the backward
/// pass, so they must not be large.
constexpr int64_t kShardPositions = 16;
/// In a small net or a half type, activations take less memory, and fixed costs count for more.
constexpr int64_t kLightPositions = 32;
/// When all threads share one shard, it can be larger, and must be to keep them busy.
constexpr int64_t kMaxTeamPositions = 64;

/// Gradients up to this size are cheap to sum, however few positions they come from.
constexpr int64_t kCheapBytes = 16 << 20;
constexpr int64_t kMinWorkerPositions = 4;
/// In larger nets, each matmul is big enough to spread over the threads, and the gradients are too
/// big to keep a copy per worker.
constexpr int64_t kMaxWorkerBytes = 256 << 20;
constexpr int64_t kMaxTotalBytes = int64_t{8} << 30;

int count_workers(int64_t batch_size, int threads, int64_t bytes) {
  if (bytes <= kCheapBytes) return static_cast<int>(std::min<int64_t>(threads, batch_size));
  const bool pays = batch_size >= kMinWorkerPositions * threads && bytes <= kMaxWorkerBytes &&
                    bytes * threads <= kMaxTotalBytes;
  return pays ? threads : 1;
}

}  // namespace

ShardPlan::ShardPlan(int64_t batch_size, int threads, const Load& load)
    : workers_(count_workers(batch_size, threads, load.with_gradient ? load.weight_bytes : 0)) {
  if (batch_size < 1) throw std::invalid_argument("a batch needs at least one position");
  const int64_t per_thread = load.weight_bytes <= kCheapBytes || is_half(load.activations)
                                 ? kLightPositions
                                 : kShardPositions;
  const int64_t per_round =
      workers_ > 1 ? per_thread * workers_ : std::min(per_thread * threads, kMaxTeamPositions);
  shards_ = (batch_size + per_round - 1) / per_round * workers_;
}

ShardPlan ShardPlan::in_turn(int64_t batch_size, int64_t max_positions) {
  if (batch_size < 1) throw std::invalid_argument("a batch needs at least one position");
  return {1, (batch_size + max_positions - 1) / max_positions};
}

ShardPlan ShardPlan::of_splits(const ModelSpec& model, int64_t batch_size) {
  const TowerSpec& tower = *model.tower();
  if (batch_size % model.batch_multiple() == 0) return {1, tower.num_batch_splits};
  throw Error(
      fmt::format(
          "a batch of {} cannot be cut into {} splits{}", batch_size, tower.num_batch_splits,
          tower.virtual_batch_size > 0 ? fmt::format(" of groups of {}", tower.virtual_batch_size)
                                       : ""),
      "change the batch size, or num_batch_splits or virtual_batch_size in model.residual_tower");
}

ShardPlan ShardPlan::of(const Network& network, const Batch& batch, Pass pass,
                        const std::optional<GpuBudget>& budget) {
  if (network.has_batch_norms() && pass == Pass::kWithGradient)
    return of_splits(network.spec, batch.size());
  if (budget) return in_turn(batch.size(), budget->max_positions());
  return {batch.size(),
          team_size(),
          {.weight_bytes = count_parameters(network) * size_of(DType::kF32),
           .activations = network.spec.compute_dtype,
           .with_gradient = pass == Pass::kWithGradient}};
}

void ShardPlan::run(const Batch& batch, FunctionRef<void(int, int64_t, const Batch&)> work) const {
  const int64_t rounds = shards_ / workers_;
  const auto edge = [&](int64_t index) { return first_position(batch, index); };
  run_with_work_stealing(workers_, [&](int worker) {
    for (int64_t index = worker * rounds; index < (worker + 1) * rounds; ++index) {
      work(worker, index, batch.slice(edge(index), edge(index + 1)));
    }
  });
}

}  // namespace tabiya::leela
