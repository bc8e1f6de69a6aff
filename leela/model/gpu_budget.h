#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tabiya/engine/tensor/device.h"
#include "tabiya/leela/spec/model_spec.h"

namespace tabiya::leela {

/// Formats a size as in "3145728 bytes (3 MiB)".
std::string bytes_text(int64_t bytes);

/// The config's fields that make a model smaller.
const char* size_settings(bool is_tower);

/// What a model may take of a GPU's memory.
class GpuBudget {
 public:
  /// `copies` counts the f32 sets of weights: their own, the gradient, moments and average.
  /// `memory` is measured before any of them was allocated.
  GpuBudget(const ModelSpec& model, int copies, const DeviceMemory& memory);
  /// Returns nothing for the CPU.
  static std::optional<GpuBudget> on(Device device, const ModelSpec& model, int copies);

  /// The maximum number of positions in one shard. It depends on the GPU's total memory and not on
  /// its free memory, so that runs are reproducible.
  int64_t max_positions() const { return max_positions_; }

  /// Throws an Error with the bytes needed, the bytes free and the setting to change, unless the
  /// free memory holds the weights and a shard of such a batch.
  void require_room(int64_t batch_size) const;

 private:
  int64_t weight_bytes_;
  int64_t position_bytes_;
  int64_t free_bytes_;
  int64_t splits_;  ///< A tower's batch splits, which are its shards; 0 for other bodies.
  int64_t max_positions_;
};

}  // namespace tabiya::leela
