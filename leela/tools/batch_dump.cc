#include "tabiya/leela/tools/batch_dump.h"

#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/ops/softmax.h"
#include "tabiya/leela/config/config.h"
#include "tabiya/leela/netfile/layers.h"
#include "tabiya/leela/records/input_format.h"

namespace tabiya::leela {
namespace {

constexpr double kMinForRelative = 1e-4;

int exponent_of(double difference) {
  if (difference == 0) return OnnxComparison::kEqual;
  return std::isfinite(difference) ? std::ilogb(difference) : OnnxComparison::kNotFinite;
}

/// Returns the input planes as lc0 feeds them to a net.
Tensor lc0_inputs(const ModelSpec& model, const Batch& batch) {
  Tensor inputs = batch.dense().inputs;
  if (InputFormat{model.input_format}.scales_rule50()) return inputs;
  const std::span<float> squares = inputs.mutable_values<float>();
  for (int64_t i = 0; i < batch.size(); ++i) {
    const int64_t plane = i * kPlanes + kCounterRow;
    for (float& count : squares.subspan(plane * kSquares, kSquares)) count *= kCounterScale;
  }
  return inputs;
}

constexpr int64_t kMaxJsonBytes = int64_t{1} << 31;

/// Names, and their values as JSON.
using Block = std::vector<std::pair<std::string, std::string>>;

void add_list(std::span<const float> values, const Shape& shape, int axis, std::string& text) {
  if (axis == shape.rank()) {
    text += std::isfinite(values[0]) ? fmt::format("{}", values[0]) : "null";
    return;
  }
  const size_t each = values.size() / shape[axis];
  for (int64_t i = 0; i < shape[axis]; ++i) {
    text += i == 0 ? "[" : ", ";
    add_list(values.subspan(i * each, each), shape, axis + 1, text);
  }
  text += ']';
}

std::string list_of(const Tensor& tensor) {
  std::string text;
  add_list(tensor.to_vector<float>(), tensor.shape(), 0, text);
  return text;
}

std::string members_of(const Block& block) {
  std::string text;
  for (const auto& [name, value] : block)
    text += fmt::format("{}{}: {}", text.empty() ? "" : ", ",
                        nlohmann::json(name).dump(-1, ' ', /*ensure_ascii=*/true), value);
  return text;
}

/// The heads' outputs, by lczero-training's names.
NamedTensors predictions_of(const NamedTensors& outputs, bool keeps_logits) {
  NamedTensors heads;
  for (const auto& [name, tensor] : outputs) {
    const std::string kind = name.substr(0, name.find('/'));
    const std::string rest = name.substr(kind.size() + 1);
    if (kind == "policy" || kind == "movesleft") heads[kind + "_pred/" + rest] = tensor;
    if (kind == "value" && (rest.ends_with("/wdl") || rest.ends_with("/score"))) {
      heads["value_pred/" + rest.substr(0, rest.rfind('/'))] =
          keeps_logits || rest.ends_with("/score") ? tensor : softmax(tensor);
    }
  }
  return heads;
}

std::array<Block, 3> blocks_of(const Batch& batch, const NamedTensors& outputs,
                               const NamedTensors& predictions) {
  const DensePositions dense = batch.dense();
  const Block inputs = {{"inputs", list_of(dense.inputs)},
                        {"probabilities", list_of(dense.probabilities)},
                        {"values", list_of(batch.values)}};
  Block heads;
  for (const auto& [name, tensor] : predictions) heads.emplace_back(name, list_of(tensor));
  Block terms;
  for (const auto& [name, tensor] : outputs) {
    if (name.starts_with("loss/") && name != "loss/total")
      terms.emplace_back(name.substr(name.find('/') + 1), list_of(tensor));
  }
  const Block losses = {{"per_sample_data_loss", list_of(outputs.at("loss/total"))},
                        {"unweighted_losses", "{" + members_of(terms) + "}"}};
  return {inputs, heads, losses};
}

}  // namespace

OnnxComparison::OnnxComparison(const std::string& file, RunListener& listener)
    : file_(file), listener_(listener), runtime_("--onnx-model", "onnx", file) {
  runtime_.read();  // This waits until the helper has opened the model.
}

NamedTensors OnnxComparison::add(const ModelSpec& model, const Batch& batch,
                                 const NamedTensors& ours) {
  runtime_.write({{"inputs", lc0_inputs(model, batch)}});
  const NamedTensors answer = runtime_.read();
  NamedTensors theirs;
  const auto compare = [&](const std::string& kind, const auto& heads, std::string_view usual) {
    if (heads.empty()) return;
    const auto named = std::ranges::find_if(heads, [&](auto& head) { return head.name == usual; });
    const std::string name = kind + "_pred/" + (named != heads.end() ? *named : heads.front()).name;
    if (!answer.contains(kind) || ours.at(name).size() != answer.at(kind).size()) {
      if (positions_ == 0)
        listener_.warning(fmt::format("{}: has no output to compare with {}", file_, name));
      return;
    }
    tally(ours.at(name), answer.at(kind), heads_[name]);
    theirs["onnx_" + kind + "_pred"] = answer.at(kind);
  };
  compare("value", model.value_heads, "winner");
  compare("policy", model.policy_heads, "vanilla");
  compare("movesleft", model.movesleft_heads, "main");
  if (theirs.empty()) {
    throw Error(file_ + ": none of its outputs has the shape of one of the net's heads",
                "make it from the net with `lc0 leela2onnx`");
  }
  positions_ += batch.size();
  return theirs;
}

void OnnxComparison::tally(const Tensor& ours, const Tensor& theirs,
                           Differences& differences) const {
  const std::vector<double> expected = ours.to_vector<double>();
  const std::vector<double> found = theirs.to_vector<double>();
  const int64_t width = ours.size() / ours.dim(0);
  for (int64_t i = 0; i < ours.size(); ++i) {
    const double difference = std::isnan(expected[i] - found[i])
                                  ? std::numeric_limits<double>::infinity()
                                  : std::abs(expected[i] - found[i]);
    ++differences.absolute[exponent_of(difference)];
    if (std::abs(expected[i]) >= kMinForRelative)
      ++differences.relative[exponent_of(difference / std::abs(expected[i]))];
    if (difference > differences.worst.difference)
      differences.worst = {positions_ + i / width, i % width, expected[i], found[i], difference};
  }
}

BatchDump::BatchDump(DumpOptions options, OutputOwner& outputs, RunListener& listener)
    : options_(std::move(options)) {
  if (options_.text_file) outputs.claim(*options_.text_file);
  const std::optional<std::string>& file = options_.json_file;
  if (file) {
    outputs.claim_for_update(*file);
    earlier_json_ = std::filesystem::exists(*file) ? read_file(*file, kMaxJsonBytes) : "{}";
    const size_t end = earlier_json_.find_last_not_of(" \t\r\n");
    if (!nlohmann::json::accept(earlier_json_) || earlier_json_[end] != '}') {
      throw Error(*file + ": is not a JSON object, so no batch can be added to it",
                  "name another file");
    }
    json_has_entries_ = earlier_json_.find('"') != std::string::npos;
    earlier_json_.resize(end);
  }
  if (options_.onnx_model) onnx_.emplace(*options_.onnx_model, listener);
  if (options_.text_file) text_.emplace(outputs.stage(*options_.text_file));
  if (file) json_.emplace(outputs.stage(*file)).append(earlier_json_);
  if (options_.keeps_logits && !options_.print && !text_ && !json_ && !onnx_)
    listener.warning("--no-softmax-jax-wdl has no effect without a dump");
}

void BatchDump::add(const Evaluator& evaluator, const ModelSpec& model, const Batch& batch) {
  const bool dumps = options_.print || text_ || json_;
  if (!dumps && !onnx_) return;
  const NamedTensors outputs = evaluator.outputs(batch, Network::Keep::kHeads);
  NamedTensors predictions = predictions_of(outputs, options_.keeps_logits);
  if (onnx_) predictions.merge(onnx_->add(model, batch, predictions));
  if (!dumps) return;
  const std::array<Block, 3> blocks = blocks_of(batch, outputs, predictions);
  constexpr std::array kTitles = {"INPUT TENSORS", "OUTPUT", "LOSSES"};
  std::string text;
  for (size_t i = 0; i < blocks.size(); ++i) {
    text += fmt::format("# === {} ===\n", kTitles[i]);
    for (const auto& [name, value] : blocks[i]) text += fmt::format("{} = {}\n", name, value);
  }
  if (options_.print) options_.print(text);
  if (text_) text_->append(text);
  if (!json_) return;
  std::string key;
  do {
    key = fmt::format("\"{}-{}\"", expand_destination("sample-{datetime}", 0), number_++);
  } while (earlier_json_.find(key) != std::string::npos);
  json_->append(fmt::format("{}\n{}: {{{}, {}, {}}}",
                            std::exchange(json_has_entries_, true) ? "," : "", key,
                            members_of(blocks[0]), members_of(blocks[1]), members_of(blocks[2])));
}

void BatchDump::finish() {
  if (text_) text_->commit();
  if (json_) {
    json_->append("\n}\n");
    json_->commit();
  }
}

}  // namespace tabiya::leela
