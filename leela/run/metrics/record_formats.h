#pragma once

// A metric's records as TensorBoard's events, and as JSON lines.

#include <cstdint>
#include <istream>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tabiya/leela/train/scores.h"

namespace tabiya::leela {

/// A histogram of finite numbers, in buckets of equal width from the minimum to the maximum.
struct Histogram {
  double least = 0;
  double greatest = 0;
  double sum = 0;
  double squares = 0;
  std::vector<double> counts;

  static Histogram of(std::span<const float> values);
};

/// Histograms keyed by tag.
using Histograms = std::map<std::string, Histogram>;

struct MetricRecord {
  int64_t step = 0;
  double time = 0;  ///< In seconds since 1970.
  Scalars values;
  Histograms histograms;  ///< Only events hold these, and they are not read back.
};

std::string event_file_header(double time);
std::string event_of(const MetricRecord& record);
std::string json_line_of(const MetricRecord& record);

/// Each gives nothing at the end of the file, or at a record that is not whole. A header is a
/// record of step 0 with no values.
std::optional<MetricRecord> read_event(std::istream& file);
std::optional<MetricRecord> read_json_line(std::istream& file);
/// Reads only the step, which is much faster when a record is merely skipped.
std::optional<int64_t> read_step_of_event(std::istream& file);
/// A complete line that is not a record counts as step 0, so that it never ends a search for a
/// step.
std::optional<int64_t> read_step_of_json_line(std::istream& file);

}  // namespace tabiya::leela
