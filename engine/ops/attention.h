#pragma once

#include "tabiya/engine/tensor/tensor.h"

namespace tabiya {

/// softmax(q k^T / sqrt(depth) + bias) v, for each batch entry and head. All have one float type.
///
///   q       [batch, queries, heads, depth]
///   k       [batch, keys, heads, depth]
///   v       [batch, keys, heads, value depth]
///   bias    [batch, heads, queries, keys], optional
///   result  [batch, queries, heads, value depth]
Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& bias = {});

}  // namespace tabiya
