#include "tabiya/leela/netfile/layer_statistics.h"

#include <algorithm>
#include <cmath>

namespace tabiya::leela {

std::vector<LayerStatistics> layer_statistics(const StoredNet& net, const StoredNet* other) {
  std::vector<LayerStatistics> layers;
  for (const std::string& layer : net.layers()) {
    const std::vector<float> values = net.values(layer);
    const std::vector<float> others =
        other != nullptr ? other->values(layer) : std::vector<float>(values.size());
    if (others.size() != values.size()) continue;
    double sum = 0;
    double squares = 0;
    double largest = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      const double value = double{values[i]} - others[i];
      sum += value;
      squares += value * value;
      largest = std::max(largest, std::abs(value));
    }
    const auto count = static_cast<double>(values.size());
    layers.push_back({layer, std::ssize(values), sum / count, std::sqrt(squares / count), largest});
  }
  return layers;
}

}  // namespace tabiya::leela
