#pragma once

#include <cstdint>

namespace tabiya::leela {

/// How human mode chooses its moves after the opening. The defaults are for a net that has no level
/// of its own.
struct HumanLevel {
  static constexpr int64_t kMaxNodes = 256;

  float temperature = 0.7F;
  int64_t nodes = 1;  ///< With one, the move is drawn by the policy, and otherwise by the visits.

  friend bool operator==(const HumanLevel&, const HumanLevel&) = default;
};

}  // namespace tabiya::leela
