#include "tabiya/leela/search/result.h"

#include <cmath>

namespace tabiya::leela {

int centipawns(float q) {
  return static_cast<int>(std::lround(90 * std::tan(1.5637541897 * std::clamp(q, -1.0F, 1.0F))));
}

std::array<int, 3> wdl_per_mille(Value value) {
  const auto chance = [&](float q, int max) {
    return std::clamp(static_cast<int>(std::lround(500 * (1 + q - value.d))), 0, max);
  };
  const int win = chance(value.q, 1000);
  const int loss = chance(-value.q, 1000 - win);
  return {win, 1000 - win - loss, loss};
}

}  // namespace tabiya::leela
