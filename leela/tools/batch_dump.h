#pragma once

#include <climits>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "tabiya/engine/io/file.h"
#include "tabiya/leela/run/outputs.h"
#include "tabiya/leela/train/evaluator.h"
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

struct DumpOptions {
  std::function<void(const std::string&)> print;  ///< If it is set, it gets each batch's text.
  std::optional<std::string> text_file;
  std::optional<std::string> json_file;  ///< Its earlier entries are kept.
  std::optional<std::string> onnx_model;
  bool keeps_logits = false;  ///< The value heads give logits, and not probabilities.
};

/// Writes each batch's inputs, outputs and losses as nested lists, and compares the outputs with an
/// ONNX model's. The files are staged in `outputs`, which the caller commits after finish().
class BatchDump {
 public:
  BatchDump(DumpOptions options, OutputOwner& outputs, RunListener& listener);

  void add(const Evaluator& evaluator, const ModelSpec& model, const Batch& batch);
  void finish();
  const std::optional<OnnxComparison>& onnx() const { return onnx_; }

 private:
  DumpOptions options_;
  std::optional<FileWriter> text_;
  std::optional<FileWriter> json_;
  std::optional<OnnxComparison> onnx_;
  bool json_has_entries_ = false;
  std::string earlier_json_;
  int64_t number_ = 0;
};

}  // namespace tabiya::leela
