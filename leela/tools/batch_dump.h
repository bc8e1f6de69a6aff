#pragma once

#include <functional>
#include <optional>
#include <string>

#include "tabiya/engine/io/file.h"
#include "tabiya/leela/run/outputs.h"
#include "tabiya/leela/tools/onnx_comparison.h"
#include "tabiya/leela/train/evaluator.h"

namespace tabiya::leela {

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
