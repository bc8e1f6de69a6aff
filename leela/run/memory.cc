#include "tabiya/leela/run/memory.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <limits>

#include "tabiya/engine/base/cgroup.h"
#include "tabiya/engine/base/error.h"
#include "tabiya/leela/model/compute_type.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/model/shards.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/records/game.h"
#include "tabiya/leela/train/trainer.h"

namespace tabiya::leela {
namespace {

constexpr int64_t kRecordBytes = 1200;
/// The size of a reservoir slot alone. The slots share records if the window is much smaller.
constexpr int64_t kPlaceBytes = 40;

int64_t weight_bytes(const ModelSpec& model) {
  return count_parameters(parameter_outline(model)) * size_of(DType::kF32);
}

int64_t position_bytes(const Config& config, int64_t games) {
  if (games == 0) return 0;
  const auto is_read = [&](const std::string& alias) {
    return alias.empty() || config.metrics.reports ||
           std::ranges::any_of(config.metrics.metrics, [&](const MetricSpec& metric) {
             return metric.source == MetricSpec::Source::kLoaderOutput && metric.input == alias;
           });
  };
  int64_t bytes = 0;
  for (const auto& [alias, port] : config.loader.outputs) {
    if (!is_read(alias)) continue;
    for (const StageSpec* stage : config.loader.stages_before<SamplerSpec, PoolSpec>(alias)) {
      if (const auto* pool = std::get_if<PoolSpec>(&stage->kind)) {
        bytes += std::min(pool->cache_size.value_or(0), games * kTypicalPlies) * kRecordBytes;
        continue;
      }
      const int64_t places = std::get<SamplerSpec>(stage->kind).reservoir;
      const bool shares = 2 * games * kTypicalPlies <= places;
      bytes += places * kPlaceBytes + (shares ? games * kTypicalPlies : places) * kRecordBytes;
    }
  }
  return bytes;
}

/// The two newest that end no epoch, and the one being written.
constexpr int64_t kOtherCheckpoints = 3;
/// The size of one value, as an event plus as JSON.
constexpr double kBytesPerTag = 85;
/// The number of tags besides those of the loss terms.
constexpr double kOtherTags = 8;

}  // namespace

int64_t state_bytes(const Config& config) {
  return weight_bytes(config.model) *
         (1 + config.training.optimizer.copies() + (config.training.swa ? 1 : 0));
}

MemoryNeeds estimate_memory(const Config& config, Device device, int threads, int64_t batch_size,
                            int64_t games) {
  MemoryNeeds needs = {.state = state_bytes(config), .positions = position_bytes(config, games)};
  // The host holds a GPU's state only to load or save it.
  if (device.kind != Device::Kind::kCpu) return needs;
  ModelSpec model = config.model;
  model.compute_dtype = effective_dtype(model.compute_dtype, device);
  const ShardPlan plan =
      model.tower() != nullptr
          ? ShardPlan::of_splits(model, batch_size)
          : ShardPlan(batch_size, threads, {weight_bytes(model), model.compute_dtype});
  const int64_t shard = (batch_size + plan.shards() - 1) / plan.shards();
  needs.gradients = plan.workers() * weight_bytes(model);
  model.compute_dtype = activation_dtype(model.compute_dtype, device);
  needs.activations = plan.workers() * shard * training_bytes_per_position(model);
  needs.snapshot = needs.state;
  return needs;
}

int64_t free_memory(const std::filesystem::path& root) {
  int64_t memory = std::numeric_limits<int64_t>::max() / 2;
  std::ifstream file(root / "proc/meminfo");
  std::string key;
  std::string unit;
  for (int64_t kibibytes = 0; file >> key >> kibibytes && std::getline(file, unit);) {
    if (key == "MemAvailable:") memory = kibibytes << 10;
  }
  return std::min(memory, cgroup_limits(root).free_bytes.value_or(memory));
}

void require_memory(const Config& config, const MemoryNeeds& needs, int64_t free_bytes) {
  if (needs.least() <= free_bytes) return;
  const int64_t largest =
      std::max({needs.state, needs.gradients + needs.activations, needs.positions});
  const bool is_tower = config.model.tower() != nullptr;
  const char* setting = largest == needs.positions
                            ? "reservoir_size_per_thread or position_cache_size"
                        : largest == needs.state ? size_settings(is_tower)
                        : is_tower ? "--batch-size over model.residual_tower.num_batch_splits"
                                   : "--threads or --batch-size";
  throw Error(fmt::format("{}: the run does not fit the memory: it needs about {}, and {} are free",
                          config.source, bytes_text(needs.least()), bytes_text(free_bytes)),
              fmt::format("lower {}, or stop other programs", setting));
}

DiskNeeds estimate_disk(const Config& config, double steps_per_day) {
  const TrainingSpec& training = config.training;
  const KeepingSpec& keeping = training.keeping;
  const double epochs = steps_per_day / static_cast<double>(training.steps_per_epoch);
  const double saves = std::max(
      epochs, keeping.period > 0 ? steps_per_day / static_cast<double>(keeping.period) : 0);
  const auto checkpoint = static_cast<double>(state_bytes(config));
  DiskNeeds needs = {.kept = checkpoint * static_cast<double>(keeping.count + kOtherCheckpoints),
                     .per_day = (keeping.count == 0  ? saves
                                 : keeping.one_a_day ? 1
                                                     : 0) *
                                checkpoint};
  const auto parameters = static_cast<double>(count_parameters(parameter_outline(config.model)));
  for (const std::string& pattern : config.exports.all_destinations()) {
    const double net = parameters * (is_safetensors(pattern) ? 4 : 2);
    if (has_changing_name(pattern)) {
      needs.per_day += saves * net;
    } else {
      needs.kept += net;
    }
  }
  const double record =
      kBytesPerTag * (kOtherTags + 2 * static_cast<double>(training.losses.heads.size()));
  for (const MetricSpec& metric : config.metrics.metrics) {
    needs.per_day += record * (steps_per_day / static_cast<double>(metric.period) +
                               (metric.after_epoch ? epochs : 0));
  }
  return needs;
}

int64_t free_disk(const std::filesystem::path& folder) {
  std::filesystem::path nearest = std::filesystem::absolute(folder);
  while (!std::filesystem::exists(nearest)) nearest = nearest.parent_path();
  return static_cast<int64_t>(std::filesystem::space(nearest).available);
}

}  // namespace tabiya::leela
