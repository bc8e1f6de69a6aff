#pragma once

// The value and derivative of each activation.

#include "tabiya/engine/backends/cuda/library/qualifiers.cuh"
#include "tabiya/engine/tensor/activation.h"

namespace tabiya::cuda {

template <class W>
struct Activated {
  W value;
  W derivative;
};

// These clamps keep a NaN. They prevent infinity from being multiplied by zero.
template <class W>
TABIYA_DEVICE W at_least(W x, int low) {
  return x < low ? static_cast<W>(low) : x;
}
template <class W>
TABIYA_DEVICE W at_most(W x, int high) {
  return x > high ? static_cast<W>(high) : x;
}

/// Beyond this size every activation has reached its asymptote, even in f64.
inline constexpr int kFar = 1000;

/// 1 / x for x in [1, 2^126], within two units in the last place.
TABIYA_DEVICE float reciprocal(float x) { return __fdividef(1, x); }
TABIYA_DEVICE double reciprocal(double x) { return 1 / x; }

template <class W>
TABIYA_DEVICE Activated<W> sigmoid(W x) {
  const W e = exp(-fabs(x));
  const W upper = reciprocal(1 + e);
  const W lower = e * upper;
  return {x < 0 ? lower : upper, lower * upper};
}

/// x times a gate that rises from 0 to 1.
template <class W>
TABIYA_DEVICE Activated<W> gated(W x, Activated<W> gate) {
  const W floored = at_least(x, -kFar);
  return {floored * gate.value, at_most(floored, kFar) * gate.derivative + gate.value};
}

template <class W>
TABIYA_DEVICE Activated<W> exponential_unit(W x, W scale, W depth) {
  if (x > 0) return {scale * x, scale};
  const W below = expm1(x);
  return {scale * depth * below, scale * depth * exp(x)};
}

template <Activation kKind, class W>
TABIYA_DEVICE Activated<W> evaluate(W x) {
  if constexpr (kKind == Activation::kIdentity) {
    return {x, 1};
  } else if constexpr (kKind == Activation::kRelu) {
    return {at_least(x, 0), static_cast<W>(x > 0)};
  } else if constexpr (kKind == Activation::kReluSquared) {
    const W positive = at_least(x, 0);
    return {positive * positive, 2 * positive};
  } else if constexpr (kKind == Activation::kSigmoid) {
    return sigmoid(x);
  } else if constexpr (kKind == Activation::kTanh) {
    const W y = tanh(x);
    return {y, 1 - y * y};
  } else if constexpr (kKind == Activation::kGelu) {
    constexpr W kRootOfHalf = 0.70710678118654752;
    constexpr W kDensityAtZero = 0.39894228040143268;
    return gated<W>(x, {erfc(-x * kRootOfHalf) / 2, exp(-x * x / 2) * kDensityAtZero});
  } else if constexpr (kKind == Activation::kGeluApprox) {
    constexpr W kFactor = 1.5957691216057308;  // 2 sqrt(2 / pi)
    constexpr W kCubic = 0.044715;
    const W near = at_most(at_least(x, -kFar), kFar);
    const W cubic = kCubic * near * near;
    const Activated<W> gate = sigmoid(kFactor * near * (1 + cubic));
    return gated<W>(x, {gate.value, gate.derivative * kFactor * (1 + 3 * cubic)});
  } else if constexpr (kKind == Activation::kSwish) {
    return gated(x, sigmoid(x));
  } else if constexpr (kKind == Activation::kElu) {
    return exponential_unit<W>(x, 1, 1);
  } else if constexpr (kKind == Activation::kSelu) {
    return exponential_unit<W>(x, 1.0507009873554805, 1.6732632423543772);
  } else if constexpr (kKind == Activation::kSoftplus) {
    return {at_least(x, 0) + log1p(exp(-fabs(x))), sigmoid(x).value};
  } else if constexpr (kKind == Activation::kFastTanh) {
    const W u = at_most(at_least(x, -3), 3);
    const W y = u * (27 + u * u) / (27 + 9 * u * u);
    return {y, 1 - y * y};
  } else {
    static_assert(kKind == Activation::kMish);
    // With n = e^x (e^x + 2), tanh(softplus(x)) = n / (n + 2): one exponential and one division.
    const W e = exp(at_most(x, 22));
    const W n = e * (e + 2);
    const W inverse = reciprocal(n + 2);
    // The gate is exactly 1 where it saturates, so that the largest x does not overflow.
    const W gate = x > 0 ? 1 - 2 * inverse : n * inverse;
    return gated<W>(x, {gate, e * inverse * ((4 * e + 4) * inverse)});
  }
}

}  // namespace tabiya::cuda
