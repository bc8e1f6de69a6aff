#pragma once

#include <cstdint>

namespace tabiya {

/// Functions of one element. Each gives a finite value and slope for every finite input (but for
/// the overflow of kSelu and kReluSquared), its limits at the infinities, and NaN for NaN.
enum class Activation : uint8_t {
  kIdentity,
  kRelu,  ///< The slope at 0 is 0.
  kReluSquared,
  kSigmoid,
  kTanh,
  kGelu,        ///< x Φ(x)
  kGeluApprox,  ///< The tanh form.
  kSwish,       ///< x σ(x)
  kElu,
  kSelu,
  kSoftplus,
  kMish,  ///< x tanh(softplus(x))
};

}  // namespace tabiya
