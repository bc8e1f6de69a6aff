#pragma once

// The ops of the general kernels, on one element.

#include "tabiya/engine/backends/cuda/library/elements.cuh"

namespace tabiya::cuda {

using UnaryOp = kernel::Unary::Op;
using BinaryOp = kernel::Binary::Op;

/// Integers wrap.
template <class C>
using Wrapping = std::conditional_t<std::is_integral_v<C>, uint64_t, C>;

template <class C>
TABIYA_DEVICE C apply(UnaryOp op, C x) {
  switch (op) {
    case UnaryOp::kNegate:
      return -x;
    case UnaryOp::kAbs:
      return fabs(x);
    case UnaryOp::kSign:
      return x > 0 ? C{1} : x < 0 ? C{-1} : x;
    case UnaryOp::kSqrt:
      return sqrt(x);
    case UnaryOp::kExp:
      return exp(x);
    case UnaryOp::kLog:
      return log(x);
    case UnaryOp::kFloor:
      break;
  }
  return floor(x);
}

template <class C>
TABIYA_DEVICE C apply(BinaryOp op, C a, C b) {
  const auto x = static_cast<Wrapping<C>>(a);
  const auto y = static_cast<Wrapping<C>>(b);
  if constexpr (std::is_floating_point_v<C>) {
    if (op == BinaryOp::kDivide) return a / b;
    if (op == BinaryOp::kPower) return pow(a, b);
  }
  switch (op) {
    case BinaryOp::kAdd:
      return static_cast<C>(x + y);
    case BinaryOp::kSubtract:
      return static_cast<C>(x - y);
    case BinaryOp::kMultiply:
      return static_cast<C>(x * y);
    case BinaryOp::kMinimum:
      return a < b || a != a ? a : b;
    case BinaryOp::kMaximum:
      return a > b || a != a ? a : b;
    case BinaryOp::kLess:
      return a < b;
    case BinaryOp::kLessEqual:
      return a <= b;
    default:
      return a == b;
  }
}

}  // namespace tabiya::cuda
