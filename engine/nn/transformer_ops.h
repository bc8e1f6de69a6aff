#pragma once

// Ops that span several layers of a transformer block. A backend that fuses takes them in few
// passes over memory, and any other as the layers' own ops. Internal.

#include <cstdint>

#include "tabiya/engine/base/function_ref.h"
#include "tabiya/engine/nn/layer_norm.h"
#include "tabiya/engine/nn/linear.h"

namespace tabiya {

/// norm(x + branch_scale * layer(hidden)). A backend that fuses rounds the sum before the norm.
Tensor residual_linear_norm(const Tensor& x, const Tensor& hidden, const Linear& layer,
                            double branch_scale, const LayerNorm& norm);

/// residual_linear_norm(x, first(x, activation), second, branch_scale, norm). On a backend that
/// fuses, one kernel takes the gradient back through `second` and the activation.
Tensor feed_forward_norm(const Tensor& x, const Linear& first, Activation activation,
                         const Linear& second, double branch_scale, const LayerNorm& norm);

/// The result of a dense layer whose consumer takes the gradient back through its activation.
struct HiddenLayer {
  Tensor value;
  /// [rows, out]. If it is defined, it is traced in place of `value`, though not to the bias.
  Tensor argument;
  Tensor bias;
  Activation activation = Activation::kIdentity;
};
HiddenLayer hidden_layer(const Tensor& x, const Linear& layer, Activation activation);

struct SelfAttentionLayers {
  const Linear& q;
  const Linear& k;
  const Linear& v;
  int64_t heads;
  /// Optional [width, any]: one more projection of the input, from which the scores' bias is made.
  Tensor side_kernel;
};

/// attention(q(x), k(x), v(x), score_bias(x side_kernel)) for x [batch, tokens, width], with the
/// heads joined again: [batch, tokens, heads * depth]. The three layers have one shape. Without a
/// side kernel there is no bias.
Tensor self_attention(const Tensor& x, const SelfAttentionLayers& layers,
                      FunctionRef<Tensor(const Tensor& side)> score_bias);

}  // namespace tabiya
