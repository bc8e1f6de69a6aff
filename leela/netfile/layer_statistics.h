#pragma once

#include <string>
#include <vector>

#include "tabiya/leela/netfile/stored_net.h"

namespace tabiya::leela {

struct LayerStatistics {
  std::string layer;
  int64_t values = 0;
  double mean = 0;
  double rms = 0;
  double largest = 0;  ///< The largest absolute value.
};

/// Describes the net's layers, or with `other` their differences from its layers of the same size.
std::vector<LayerStatistics> layer_statistics(const StoredNet& net, const StoredNet* other);

}  // namespace tabiya::leela
