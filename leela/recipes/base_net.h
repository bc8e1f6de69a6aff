#pragma once

// The nets that a fine-tune starts from.

#include <filesystem>
#include <string>
#include <vector>

#include "tabiya/engine/tensor/device.h"
#include "tabiya/leela/train/listener.h"

namespace tabiya::leela {

/// Returns the paths, with each folder replaced by the nets that lie directly in it. Throws an
/// Error if a folder has none.
std::vector<std::filesystem::path> find_nets(const std::vector<std::string>& paths);

struct BaseNets {
  std::filesystem::path best;
  /// For people's games, up to two nets that predict better together with the best one.
  std::vector<std::filesystem::path> companions;
};

/// Chooses by how the nets predict the newest training games in `data`, and tells the listener how
/// each has done. The opening does not count, since any net soon learns a repertoire.
BaseNets best_fitting_nets(const std::vector<std::filesystem::path>& nets,
                           const std::filesystem::path& data, Device device, RunListener& listener);

}  // namespace tabiya::leela
