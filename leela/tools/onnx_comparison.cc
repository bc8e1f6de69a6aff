#include "tabiya/leela/tools/onnx_comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "tabiya/engine/base/error.h"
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

}  // namespace tabiya::leela
