#pragma once

// Activations of whole packs.

#include "tabiya/engine/backends/cuda/library/activation_math.cuh"
#include "tabiya/engine/backends/cuda/library/elements.cuh"

namespace tabiya::cuda {

/// Replaces `values` with their activations. It branches once for the whole pack.
template <class W, int N, int kKind = static_cast<int>(Activation::kFastTanh)>
TABIYA_DEVICE void evaluate_all(Activation activation, Pack<W, N>& values,
                                Pack<W, N>& derivatives) {
  if constexpr (kKind > 0) {
    if (static_cast<int>(activation) != kKind) {
      return evaluate_all<W, N, kKind - 1>(activation, values, derivatives);
    }
  }
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const Activated<W> result = evaluate<static_cast<Activation>(kKind)>(values[i]);
    values[i] = result.value;
    derivatives[i] = result.derivative;
  }
}

/// Multiplies `dy` by the activation's derivative at `arguments`.
template <class W, int N>
TABIYA_DEVICE void pull_through(Activation activation, Pack<W, N> arguments, Pack<W, N>& dy) {
  Pack<W, N> derivatives;
  evaluate_all(activation, arguments, derivatives);
#pragma unroll
  for (int i = 0; i < N; ++i) dy[i] *= derivatives[i];
}

}  // namespace tabiya::cuda
