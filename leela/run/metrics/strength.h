#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "tabiya/leela/config/config.h"
#include "tabiya/leela/netfile/net_file.h"
#include "tabiya/leela/play/puzzle_file.h"
#include "tabiya/leela/train/scores.h"

namespace tabiya::leela {

/// A metric that plays a match or solves puzzles.
class StrengthMetric {
 public:
  /// Reads the opponent or the puzzles, and throws an Error if that fails. Returns nothing for a
  /// metric of another kind.
  static std::optional<StrengthMetric> open(const MetricSpec& spec);

  /// Returns nothing after a stop.
  std::optional<Scalars> measure(const Net& net, Device device,
                                 const std::atomic<bool>* stop) const;

 private:
  MetricSpec spec_;
  Net opponent_;
  std::vector<Puzzle> puzzles_;
};

}  // namespace tabiya::leela
