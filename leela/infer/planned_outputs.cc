#include "tabiya/leela/infer/planned_outputs.h"

#include <algorithm>
#include <cstring>

#include "tabiya/leela/infer/net_input.h"

namespace tabiya::leela {

bool plan_serves(const ModelSpec& model, const std::vector<HeadLossSpec>& terms) {
  using Kind = HeadLossSpec::Kind;
  return std::ranges::all_of(terms, [&](const HeadLossSpec& term) {
    if (term.kind == Kind::kValue) return term.head == model.value_heads.front().name;
    if (term.kind == Kind::kMovesLeft) return term.head == model.movesleft_heads.front().name;
    return term.kind == Kind::kPolicy && term.head == model.policy_heads.front().name &&
           term.mask_illegal_moves && !term.optimistic && !term.opponent_reply;
  });
}

Outputs planned_outputs(const Predictor& predictor, const Batch& batch) {
  const ModelSpec& model = predictor.model();
  const auto& positions = std::get<CompactPositions>(batch.positions);
  const int64_t size = batch.size();
  const int64_t width = positions.moves.dim(1);
  Prediction all = {Tensor::zeros({size, kMoves}), Tensor::zeros({size, 3}),
                    Tensor::zeros({size, 1}), Tensor::zeros({size, 1})};
  Plan::Workspace workspace(*predictor.plan());
  std::vector<uint16_t> moves;
  std::vector<float> logits(width);
  const auto read = [&](int item, int64_t row) {
    const auto copy = [&](PlanOutput output, Tensor& to) {
      if (const float* from = workspace.output(output, item))
        std::copy_n(from, to.dim(1), &to.mutable_values<float>()[row * to.dim(1)]);
    };
    copy(kWdlOutput, all.wdl);
    copy(kScoreOutput, all.score);
    copy(kMovesLeftOutput, all.moves_left);
    if (model.policy_heads.empty()) return;
    moves.clear();
    for (const int32_t move : positions.moves.values<int32_t>().subspan(row * width, width)) {
      if (move >= 0) moves.push_back(move);
    }
    workspace.select(item, moves, logits.data());
    float* const policy = &all.policy.mutable_values<float>()[row * kMoves];
    for (size_t i = 0; i < moves.size(); ++i) policy[moves[i]] = logits[i];
  };
  for (int64_t first = 0; first < size; first += workspace.max_items()) {
    const auto count = static_cast<int>(std::min<int64_t>(workspace.max_items(), size - first));
    for (int i = 0; i < count; ++i) {
      const int64_t at = (first + i) * kPlanes;
      std::memcpy(workspace.input(kMasksInput, i), &positions.plane_masks.values<int64_t>()[at],
                  kPlanes * sizeof(int64_t));
      std::memcpy(workspace.input(kValuesInput, i), &positions.plane_values.values<float>()[at],
                  kPlanes * sizeof(float));
    }
    workspace.run(count);
    for (int i = 0; i < count; ++i) read(i, first + i);
  }

  Outputs outputs;
  for (const auto& head : model.policy_heads) outputs.policy.insert(head.name, all.policy);
  for (const auto& head : model.movesleft_heads)
    outputs.movesleft.insert(head.name, all.moves_left);
  for (const auto& head : model.value_heads) {
    const bool is_scalar = workspace.output(kScoreOutput, 0) != nullptr;
    outputs.value.insert(head.name,
                         is_scalar ? ValueOutput{.score = all.score} : ValueOutput{.wdl = all.wdl});
  }
  return outputs;
}

}  // namespace tabiya::leela
