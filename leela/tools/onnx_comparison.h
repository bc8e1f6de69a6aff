#pragma once

#include <climits>
#include <map>
#include <string>

#include "tabiya/leela/train/listener.h"
#include "tabiya/leela/util/subprocess.h"

namespace tabiya::leela {

/// Gives an ONNX model the same positions as ours, and tallies how their outputs differ.
class OnnxComparison {
 public:
  static constexpr int kEqual = INT_MIN;
  static constexpr int kNotFinite = INT_MAX;
  struct Differences {
    struct Case {
      int64_t position = 0;
      int64_t index = 0;
      double ours = 0;
      double theirs = 0;
      double difference = -1;
    };
    /// Counts by the exponent of the power of two at or below the difference, or one of the two
    /// keys above.
    std::map<int, int64_t> absolute;
    std::map<int, int64_t> relative;
    Case worst;
  };

  OnnxComparison(const std::string& file, RunListener& listener);

  /// `ours` are named as in a dump. Returns the ONNX model's outputs, named likewise.
  NamedTensors add(const ModelSpec& model, const Batch& batch, const NamedTensors& ours);
  /// The result is keyed by the names of our outputs.
  const std::map<std::string, Differences>& heads() const { return heads_; }

 private:
  void tally(const Tensor& ours, const Tensor& theirs, Differences& differences) const;

  std::string file_;
  RunListener& listener_;
  PythonHelper runtime_;
  int64_t positions_ = 0;
  std::map<std::string, Differences> heads_;
};

}  // namespace tabiya::leela
