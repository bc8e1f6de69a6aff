#pragma once

// With the variant algorithms=timed, a GPU picks each matmul's algorithm by timing. A run stores
// those picks, so that it goes on with the same bits after a restart.

#include <filesystem>

#include "tabiya/engine/tensor/device.h"

namespace tabiya::cuda {

/// Gives the GPU the picks in this file, if that exists, and writes the file again if the GPU has
/// more. It does nothing for a CPU. Throws an Error for a file that is damaged.
void sync_algorithm_file(Device device, const std::filesystem::path& file);

}  // namespace tabiya::cuda
