#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tabiya/leela/recipes/report/stored_run.h"

namespace tabiya::leela {

/// No series has more points.
inline constexpr size_t kMaxCurvePoints = 600;

/// One tag's finite values, of which there is at least one. In a long run the first and the last
/// point are records, and each of the others is a mean of neighbouring records.
struct Series {
  std::vector<int64_t> steps;
  std::vector<double> values;

  double first() const { return values.front(); }
  double last() const { return values.back(); }
};

/// One metric's records.
struct Curve {
  std::string label;         ///< The name for people, as in "held-out".
  bool is_training = false;  ///< It measures training batches, so it is noisy.
  bool is_held_out = false;  ///< The run has never trained on its games.
  int64_t last_step = 0;
  double last_time = 0;  ///< In seconds since 1970.
  std::map<std::string, Series> tags;

  /// Returns the series of the first tag that starts with `prefix`, or null.
  const Series* find(const std::string& prefix) const;
};

/// Reads the run's metrics, with the training curves first. Lines that are not records are skipped.
/// If a file has over 16 MiB, it parses only an even sample of that size, and the last line.
std::vector<Curve> read_curves(const StoredRun& run);

}  // namespace tabiya::leela
