#pragma once

// Chooses the arithmetic of Precision::kAuto for one net, by trying it.

#include <vector>

#include "tabiya/leela/infer/batch_evaluator.h"
#include "tabiya/leela/infer/net_input.h"

namespace tabiya::leela {

/// Positions of games that the evaluator's net plays against itself, by sampling from its policy.
/// They are the same each time.
std::vector<NetInput> self_play_positions(BatchEvaluator& evaluator, InputFormat format, int count);

/// Returns the coarse plan, or else the fine one, if its errors against f32 suggest that it keeps
/// the net's first choice in 99% of positions and q within 0.005. Otherwise the plan is in f32.
Plan fastest_accurate_plan(const Predictor& predictor, FunctionRef<Plan(Arithmetic)> make_plan);

}  // namespace tabiya::leela
