#pragma once

#include "tabiya/engine/tensor/tensor.h"

namespace tabiya {

/// -sum(targets * log_softmax(logits)) over the last axis: [..., n] -> [...], in f32 for a half
/// type. Targets of 0 are left out, and the targets need not sum to 1; they are constants. Where
/// the optional bool `mask` is false, an entry takes no part, neither its logit nor its target.
Tensor softmax_cross_entropy(const Tensor& logits, const Tensor& targets, const Tensor& mask = {});

}  // namespace tabiya
