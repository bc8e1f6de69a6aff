#include "tabiya/engine/tensor/random.h"

#include <cmath>
#include <numbers>

#include "tabiya/engine/base/threads.h"

namespace tabiya {
namespace {

/// SplitMix64's step and finalizer.
constexpr uint64_t kGamma = 0x9E3779B97F4A7C15;
uint64_t mix(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

/// Box and Muller's transform of the two halves of one draw.
float standard_normal(RandomStream& draws) {
  const uint64_t bits = draws.next();
  const float radius = static_cast<float>((bits >> 40) + 1) * 0x1p-24F;
  const float turn = static_cast<float>(bits & 0xFFFFFF) * 0x1p-24F;
  return std::sqrt(-2 * std::log(radius)) * std::cos(2 * std::numbers::pi_v<float> * turn);
}

template <class Draw>
Tensor generate(RandomKey key, const Shape& shape, Draw draw) {
  Tensor tensor = Tensor::empty(shape);
  const std::span<float> values = tensor.mutable_values<float>();
  parallel_for(tensor.size(), 4096, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      RandomStream draws(key.split(i));
      values[i] = draw(draws);
    }
  });
  return tensor;
}

}  // namespace

RandomKey::RandomKey(uint64_t seed) : bits_(mix(seed + kGamma)) {}

RandomKey RandomKey::split(uint64_t number) const { return RandomKey(bits_ + number * kGamma); }

RandomKey RandomKey::split(std::string_view name) const {
  RandomKey key = split(~uint64_t{name.size()});
  for (const char letter : name) key = key.split(static_cast<unsigned char>(letter));
  return key;
}

uint64_t RandomStream::below(uint64_t bound) {
  return static_cast<uint64_t>(static_cast<__uint128_t>(next()) * bound >> 64);
}

Tensor random_uniform(RandomKey key, const Shape& shape, float low, float high) {
  return generate(key, shape, [=](RandomStream& draws) {
    return low + (high - low) * (static_cast<float>(draws.next() >> 40) * 0x1p-24F);
  });
}

Tensor random_normal(RandomKey key, const Shape& shape, float deviation) {
  return generate(key, shape,
                  [=](RandomStream& draws) { return deviation * standard_normal(draws); });
}

Tensor random_truncated_normal(RandomKey key, const Shape& shape, float deviation) {
  constexpr float kDeviationAfterCut = 0.87962566103423978F;
  return generate(key, shape, [scale = deviation / kDeviationAfterCut](RandomStream& draws) {
    float value = standard_normal(draws);
    while (std::abs(value) > 2) value = standard_normal(draws);
    return scale * value;
  });
}

}  // namespace tabiya
