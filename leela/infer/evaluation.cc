#include "tabiya/leela/infer/evaluation.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tabiya/engine/base/threads.h"
#include "tabiya/engine/ops/transfer.h"
#include "tabiya/leela/infer/batch_evaluator.h"
#include "tabiya/leela/infer/net_input.h"
#include "tabiya/leela/netfile/net_problems.h"

namespace tabiya::leela {
namespace {

std::vector<double> softmax_of(std::vector<double> logits) {
  if (logits.empty()) return logits;
  const double largest = std::ranges::max(logits);
  double total = 0;
  for (double& logit : logits) total += logit = std::exp(logit - largest);
  for (double& weight : logits) weight /= total;
  return logits;
}

std::vector<Evaluation::Choice> policy_of(const NetInput& input,
                                          const std::vector<double>& logits) {
  const std::vector<double> p = softmax_of(logits);
  std::vector<Evaluation::Choice> policy(logits.size());
  for (size_t i = 0; i < logits.size(); ++i) policy[i] = {input.moves[i], logits[i], p[i]};
  return policy;
}

/// Runs the predictor's plan, on all threads.
std::vector<Evaluation> evaluate_by_plan(const Predictor& predictor,
                                         const std::vector<NetInput>& inputs) {
  const ModelSpec& model = predictor.model();
  std::vector<Evaluation> evaluations(inputs.size());
  parallel_for(std::ssize(inputs), 1, [&](int64_t begin, int64_t end) {
    BatchEvaluator evaluator(predictor, static_cast<int>(end - begin));
    for (int64_t i = begin; i < end; ++i) evaluator.add(inputs[i].planes, inputs[i].indices);
    evaluator.run();
    for (int64_t i = begin; i < end; ++i) {
      const auto [q, d, moves_left, logits] = evaluator.result(static_cast<int>(i - begin));
      Evaluation& evaluation = evaluations[i];
      if (!model.policy_heads.empty())
        evaluation.policy = policy_of(inputs[i], {logits.begin(), logits.end()});
      if (!model.value_heads.empty()) evaluation.value = {.q = q, .d = d};
      if (!model.movesleft_heads.empty()) evaluation.moves_left = moves_left;
    }
  });
  return evaluations;
}

}  // namespace

std::vector<Evaluation> evaluate(const Predictor& predictor,
                                 std::span<const chess::History> games) {
  if (games.empty()) return {};
  const InputFormat format = {predictor.model().input_format};
  std::vector<NetInput> inputs;
  for (const chess::History& game : games) inputs.push_back(NetInput::of(game, format));
  if (predictor.precision() == Precision::kAuto && predictor.plan() != nullptr) {
    return evaluate_by_plan(predictor, inputs);
  }
  PlaneRows rows(format, std::ssize(inputs));
  for (const NetInput& input : inputs) rows.add(input.planes);
  const Prediction outputs = to_device(predictor.predict(rows.batch()), Device{});
  std::vector<Evaluation> evaluations(games.size());
  const auto floats = [](const Tensor& x) {
    return x.defined() ? x.to_vector<float>() : std::vector<float>();
  };
  const std::vector<float> policy = floats(outputs.policy), logits = floats(outputs.wdl);
  const std::vector<float> scores = floats(outputs.score), plies = floats(outputs.moves_left);
  for (size_t i = 0; i < games.size(); ++i) {
    Evaluation& evaluation = evaluations[i];
    if (!policy.empty()) {
      std::vector<double> legal;
      for (const uint16_t index : inputs[i].indices) legal.push_back(policy[i * kMoves + index]);
      evaluation.policy = policy_of(inputs[i], legal);
    }
    if (!scores.empty()) evaluation.value = {.q = scores[i], .d = 0};
    if (!logits.empty()) {
      const auto wdl = softmax_of({logits[3 * i], logits[3 * i + 1], logits[3 * i + 2]});
      evaluation.value = {.q = wdl[0] - wdl[2], .d = wdl[1]};
    }
    if (!plies.empty()) evaluation.moves_left = plies[i];
  }
  return evaluations;
}

std::vector<std::string> missing_heads(const ModelSpec& model) {
  std::vector<std::string> lines;
  const auto check = [&](std::string_view kind, const auto& heads, std::string_view usual) {
    if (heads.empty()) {
      lines.push_back(fmt::format("the net has no {} head, so lc0 cannot play with it", kind));
    } else if (heads.front().name != usual) {
      lines.push_back(fmt::format("the {} comes from head \"{}\"; lc0 by default needs \"{}\"",
                                  kind, heads.front().name, usual));
    }
  };
  check("policy", model.policy_heads, kPolicySlots[0]);
  check("value", model.value_heads, kValueSlots[0]);
  return lines;
}

}  // namespace tabiya::leela
