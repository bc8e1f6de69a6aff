#pragma once

#include "tabiya/engine/base/function_ref.h"
#include "tabiya/leela/model/gpu_budget.h"
#include "tabiya/leela/model/losses.h"
#include "tabiya/leela/model/penalties.h"
#include "tabiya/leela/train/scores.h"

namespace tabiya::leela {

class Predictor;

/// Runs fixed weights on batches of any size, on a GPU or all of the engine's threads, in exactly
/// `model.compute_dtype`. Results are f32, and on the host.
class Evaluator {
 public:
  /// Throws an Error if the parameters must move to a GPU that has no room for them.
  Evaluator(const ModelSpec& model, const LossSpec& losses, const NamedTensors& parameters,
            Device device = {});

  /// Makes score() take the outputs from this predictor's plan, which must serve the losses (see
  /// plan_serves()). The predictor must outlive the evaluator.
  void score_with(const Predictor& predictor) { predictor_ = &predictor; }

  Scores score(const Batch& batch) const;
  /// This overload returns the means of other per-position metrics, each f32 [n], in place of the
  /// accuracies.
  using Figures = FunctionRef<Dict<Tensor>(const Outputs&, const Batch&)>;
  Scores score(const Batch& batch, Figures figures) const;

  /// Returns, for each position: "body/embedding", "body/block<i>", "policy/<head>" (unmasked
  /// logits), "value/<head>/wdl" (logits), ".../error", ".../categorical" and "movesleft/<head>";
  /// and if there are losses, "loss/<key>" (unweighted) and "loss/total".
  NamedTensors outputs(const Batch& batch, Network::Keep keep = Network::Keep::kBodyToo) const;

  /// Returns the gradients of the mean loss, keyed by parameter path.
  NamedTensors gradients(const Batch& batch) const;

 private:
  std::vector<HeadLossSpec> terms_;
  std::optional<GpuBudget> budget_;
  Network network_;
  const Predictor* predictor_ = nullptr;
  Penalties penalties_;
  Penalties::Values penalty_values_;
};

}  // namespace tabiya::leela
