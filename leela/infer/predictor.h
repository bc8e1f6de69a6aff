#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "tabiya/engine/plan/plan.h"
#include "tabiya/leela/model/gpu_budget.h"
#include "tabiya/leela/model/network.h"

namespace tabiya::leela {

/// A net's outputs for each position of a batch, in f32. One is undefined if the net lacks its
/// head, or if that was not asked for.
struct Prediction {
  Tensor policy;      ///< [n, 1858] logits, illegal moves included.
  Tensor wdl;         ///< [n, 3] logits of win, draw and loss.
  Tensor score;       ///< [n, 1] in (-1, 1). A scalar value head gives this in place of `wdl`.
  Tensor moves_left;  ///< [n, 1] plies.

  static void children(auto& self, auto&& visit) {
    visit("policy", self.policy);
    visit("wdl", self.wdl);
    visit("score", self.score);
    visit("moves_left", self.moves_left);
  }
};

/// The kinds of head to compute. The net's first head of each kind answers.
struct WantedHeads {
  bool policy = true;
  bool value = true;
  bool moves_left = true;
};

/// How a BatchEvaluator and evaluate() compute.
enum class Precision : uint8_t {
  kF32,   ///< In PredictorOptions::dtype, which is f32 by default.
  kAuto,  ///< In the fastest arithmetic of the device that keeps the net's choices.
};

struct PredictorOptions {
  Device device;
  DType dtype = DType::kF32;  ///< The type of the matmuls and activations.
  WantedHeads heads;
  Precision precision = Precision::kF32;
};

/// A net that has been prepared once for evaluation: its weights are on the device, its batch norms
/// are folded into their convolutions, and the heads that nobody reads are gone. Threads may share
/// it; one that holds a SingleThreaded does not wait for the others.
class Predictor {
 public:
  /// Throws an Error if a GPU has no room for the net.
  Predictor(const ModelSpec& model, const NamedTensors& parameters,
            const PredictorOptions& options = {});

  /// The model as it is computed, with only the wanted heads.
  const ModelSpec& model() const { return network_.spec; }
  Device device() const { return network_.device(); }

  /// Takes a batch of any size, and reads only its input planes. The outputs stay on the device,
  /// and a GPU is not waited for.
  Prediction predict(const Batch& batch) const;

  Precision precision() const { return precision_; }
  /// What BatchEvaluators run on a CPU in f32 or with Precision::kAuto. Otherwise it is null, and
  /// they call predict(). With Precision::kF32, the first call makes it.
  const Plan* plan() const;
  /// The narrowest type that BatchEvaluators multiply: "f32", "int16", "int8", "f16" or "bf16".
  std::string_view arithmetic() const;

 private:
  struct LazyPlan;

  std::optional<GpuBudget> budget_;
  Network network_;
  int64_t weight_bytes_;
  Precision precision_;
  std::shared_ptr<LazyPlan> plan_;
};

}  // namespace tabiya::leela
