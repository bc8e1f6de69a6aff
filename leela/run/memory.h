#pragma once

// Estimates the memory and the disk space that a run takes.

#include <cstdint>
#include <filesystem>

#include "tabiya/leela/config/config.h"

namespace tabiya::leela {

/// The host's memory that a run will take, in bytes, besides the window that its loader has
/// already.
struct MemoryNeeds {
  int64_t state = 0;  ///< Weights, moments and the average.
  int64_t gradients = 0;
  int64_t activations = 0;
  int64_t positions = 0;  ///< In reservoirs and caches.
  int64_t snapshot = 0;   ///< For a background save. A run can do without it.

  int64_t least() const { return state + gradients + activations + positions; }
};

/// Returns the size of the weights, the moments and the average, in memory or in a checkpoint.
int64_t state_bytes(const Config& config);

/// `games` are those of the training stream's window, and 0 if batches come from a file.
MemoryNeeds estimate_memory(const Config& config, Device device, int threads, int64_t batch_size,
                            int64_t games);

/// What the machine has to spare, or the control groups if that is less. Swap does not count, since
/// each step touches all of a run's memory. `root` holds proc/ and sys/.
int64_t free_memory(const std::filesystem::path& root = "/");

/// Throws an Error with the bytes needed, the bytes free and the setting to change.
void require_memory(const Config& config, const MemoryNeeds& needs, int64_t free_bytes);

/// A run's disk usage, in bytes.
struct DiskNeeds {
  double kept = 0;     ///< Files that are replaced as the run goes.
  double per_day = 0;  ///< Files that accumulate.
};
DiskNeeds estimate_disk(const Config& config, double steps_per_day);

/// Returns the free bytes on the disk where that folder is or would be.
int64_t free_disk(const std::filesystem::path& folder);

}  // namespace tabiya::leela
