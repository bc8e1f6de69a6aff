#include "tabiya/leela/model/gpu_budget.h"

#include <fmt/core.h>

#include <algorithm>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/model/shards.h"

namespace tabiya::leela {
namespace {

constexpr int64_t kFloatBytes = 4;
/// Memory reserved for the driver, the libraries' code and their workspace.
constexpr int64_t kReservedBytes = int64_t{1} << 30;
/// The fraction of the memory left after the weights that shards may use. The rest is for the
/// pool's fragmentation and for other programs.
constexpr double kShareForShards = 0.75;

int64_t weight_bytes(const ModelSpec& model, int copies) {
  const int64_t rounded = model.compute_dtype == DType::kF32 ? 0 : size_of(model.compute_dtype);
  return count_parameters(parameter_outline(model)) * (copies * kFloatBytes + rounded);
}

}  // namespace

std::string bytes_text(int64_t bytes) {
  return fmt::format("{} bytes ({} MiB)", bytes, bytes >> 20);
}

const char* size_settings(bool is_tower) {
  return is_tower ? "model.residual_tower.num_blocks or model.residual_tower.filters"
                  : "model.encoder.num_blocks or model.embedding.embedding_size";
}

GpuBudget::GpuBudget(const ModelSpec& model, int copies, const DeviceMemory& memory)
    : weight_bytes_(weight_bytes(model, copies)),
      position_bytes_(training_bytes_per_position(model)),
      free_bytes_(memory.free),
      splits_(model.tower() != nullptr ? model.tower()->num_batch_splits : 0) {
  const double room =
      kShareForShards * static_cast<double>(memory.total - kReservedBytes - weight_bytes_);
  max_positions_ = std::max<int64_t>(static_cast<int64_t>(room) / position_bytes_, 1);
}

std::optional<GpuBudget> GpuBudget::on(Device device, const ModelSpec& model, int copies) {
  const std::optional<DeviceMemory> memory = memory_of(device);
  if (!memory) return std::nullopt;
  return GpuBudget(model, copies, *memory);
}

void GpuBudget::require_room(int64_t batch_size) const {
  const int64_t shards =
      splits_ > 0 ? splits_ : ShardPlan::in_turn(batch_size, max_positions_).shards();
  const int64_t positions = (batch_size + shards - 1) / shards;
  const int64_t fitting = (free_bytes_ - weight_bytes_) / position_bytes_;
  if (positions <= fitting) return;
  const std::string sizes =
      fmt::format("it needs {}, and {} are free",
                  bytes_text(weight_bytes_ + positions * position_bytes_), bytes_text(free_bytes_));
  if (fitting < 1) {
    throw Error("the model does not fit the GPU: " + sizes,
                fmt::format("lower {}, stop other programs on the GPU, or use --device cpu",
                            size_settings(splits_ > 0)));
  }
  throw Error(fmt::format("a batch of {} does not fit the GPU: {}", batch_size, sizes),
              splits_ > 0
                  ? "stop other programs on the GPU, or raise model.residual_tower.num_batch_splits"
                  : fmt::format("stop other programs on the GPU, or use --batch-size {}", fitting));
}

}  // namespace tabiya::leela
