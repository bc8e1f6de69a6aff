#include "tabiya/leela/infer/evaluation.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tabiya/chess/moves.h"
#include "tabiya/engine/ops/transfer.h"
#include "tabiya/leela/netfile/layers.h"
#include "tabiya/leela/netfile/net_problems.h"
#include "tabiya/leela/records/planes.h"
#include "tabiya/leela/records/policy_index.h"

namespace tabiya::leela {
namespace {

/// Builds a batch that has only inputs. Its targets are empty.
Batch batch_of(std::span<const chess::History> games, InputFormat format) {
  std::vector<int64_t> masks;
  std::vector<float> values;
  for (const chess::History& game : games) {
    InputPlanes planes = encode_planes(game, game.plies(), format, HistoryFill::kFenOnly);
    if (!format.scales_rule50()) planes.values[kCounterRow] /= kCounterScale;
    masks.insert(masks.end(), planes.masks.begin(), planes.masks.end());
    values.insert(values.end(), planes.values.begin(), planes.values.end());
  }
  const int64_t size = std::ssize(games);
  return {CompactPositions{.plane_masks = Tensor::from(masks, {size, kPlanes}),
                           .plane_values = Tensor::from(values, {size, kPlanes})},
          Tensor::zeros({size, kValueRows, 3})};
}

std::vector<double> softmax_of(std::vector<double> logits) {
  if (logits.empty()) return logits;
  const double largest = std::ranges::max(logits);
  double total = 0;
  for (double& logit : logits) total += logit = std::exp(logit - largest);
  for (double& weight : logits) weight /= total;
  return logits;
}

std::vector<Evaluation::Choice> policy_of(const chess::Position& position, InputFormat format,
                                          const float* all_logits) {
  const Transform transform =
      format.is_canonical() ? Transform::canonical_for(position) : Transform();
  const auto index_of = [&](chess::Move move) { return policy_index(move, position.to_move()); };
  const chess::MoveList legal = chess::legal_moves(position);
  std::vector<chess::Move> moves(legal.begin(), legal.end());
  std::ranges::sort(moves, {}, index_of);
  std::vector<double> logits(moves.size());
  for (size_t i = 0; i < moves.size(); ++i)
    logits[i] = all_logits[policy_index(moves[i], position.to_move(), transform)];

  const std::vector<double> p = softmax_of(logits);
  std::vector<Evaluation::Choice> policy(moves.size());
  for (size_t i = 0; i < moves.size(); ++i) policy[i] = {moves[i], logits[i], p[i]};
  return policy;
}

}  // namespace

std::vector<Evaluation> evaluate(const Predictor& predictor,
                                 std::span<const chess::History> games) {
  std::vector<Evaluation> evaluations(games.size());
  if (games.empty()) return evaluations;
  const InputFormat format = {predictor.model().input_format};
  const Prediction outputs = to_device(predictor.predict(batch_of(games, format)), Device{});
  const auto floats = [](const Tensor& x) {
    return x.defined() ? x.to_vector<float>() : std::vector<float>();
  };
  const std::vector<float> policy = floats(outputs.policy), logits = floats(outputs.wdl);
  const std::vector<float> scores = floats(outputs.score), plies = floats(outputs.moves_left);
  for (size_t i = 0; i < games.size(); ++i) {
    Evaluation& evaluation = evaluations[i];
    if (!policy.empty())
      evaluation.policy = policy_of(games[i].current(), format, &policy[i * kMoves]);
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
