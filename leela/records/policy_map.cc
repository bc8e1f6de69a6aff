#include "tabiya/leela/records/policy_map.h"

#include <algorithm>
#include <cstdlib>

namespace tabiya::leela {

const std::vector<int32_t>& policy_map() {
  static const std::vector<int32_t> map = [] {
    std::vector<int32_t> candidates;
    for (int pair = 0; pair < kPairMoves; ++pair) {
      const int from = pair / 64;
      const int to = pair % 64;
      const int ranks = std::abs(from / 8 - to / 8);
      const int files = std::abs(from % 8 - to % 8);
      const bool queen = ranks == 0 || files == 0 || ranks == files;
      const bool knight = ranks * files == 2;
      if (from != to && (queen || knight)) candidates.push_back(pair);
    }
    for (int from = 0; from < 8; ++from) {
      for (int to = std::max(from - 1, 0); to <= std::min(from + 1, 7); ++to) {
        for (int piece = 0; piece < 3; ++piece) {
          candidates.push_back(kPairMoves + 24 * from + 3 * to + piece);
        }
      }
    }
    return candidates;
  }();
  return map;
}

}  // namespace tabiya::leela
