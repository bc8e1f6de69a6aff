#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tabiya/chess/history.h"
#include "tabiya/engine/tensor/device.h"

namespace tabiya::python {

/// A FEN, and the moves from there.
using Line = std::pair<std::string, std::vector<std::string>>;

/// A bad FEN or move becomes a ValueError.
chess::History game_of(const Line& line);

inline Device device_of(std::optional<int> gpu) {
  return gpu ? Device{Device::Kind::kCuda, *gpu} : Device();
}

}  // namespace tabiya::python
