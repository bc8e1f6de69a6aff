#include "tabiya/engine/nn/linear.h"

#include <cmath>

#include "tabiya/engine/tensor/check.h"

namespace tabiya {

Linear Linear::create(const Options& options, RandomKey key) {
  require(options.in > 0 && options.out > 0, "Linear: in and out must be positive, found {} and {}",
          options.in, options.out);
  const double variance = options.variance.value_or(1.0 / static_cast<double>(options.in));
  require(variance >= 0, "Linear: variance must not be negative, found {}", variance);
  const auto deviation = static_cast<float>(std::sqrt(variance));
  return {.kernel = random_truncated_normal(key, {options.in, options.out}, deviation),
          .bias = options.bias ? Tensor::zeros({options.out}) : Tensor()};
}

}  // namespace tabiya
