#pragma once

#include <cstdint>
#include <string_view>

#include "tabiya/engine/tensor/tensor.h"

namespace tabiya {

/// A name for a stream of random numbers. Keys are split, never advanced, so what one part of a
/// program draws does not depend on what the others draw, or on the order in which they run.
class RandomKey {
 public:
  explicit RandomKey(uint64_t seed);

  /// An independent key for each name or number.
  RandomKey split(std::string_view name) const;
  RandomKey split(uint64_t number) const;

  uint64_t bits() const { return bits_; }

 private:
  uint64_t bits_;
};

/// The numbers that a key names. They are the same on every machine and in every release.
class RandomStream {
 public:
  /// Starts after the first `skipped` results of next(), at no cost.
  explicit RandomStream(RandomKey key, uint64_t skipped = 0) : key_(key), position_(skipped) {}

  uint64_t next() { return key_.split(position_++).bits(); }
  /// In [0, 1). Takes one next().
  double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }
  /// In [0, bound). Takes one next().
  uint64_t below(uint64_t bound);

 private:
  RandomKey key_;
  uint64_t position_;
};

/// f32 host tensors whose values depend on the key and the element's index alone.
Tensor random_uniform(RandomKey key, const Shape& shape, float low = 0, float high = 1);
Tensor random_normal(RandomKey key, const Shape& shape, float deviation = 1);
/// A normal that is cut at twice its scale, and scaled so that what is left has this deviation.
Tensor random_truncated_normal(RandomKey key, const Shape& shape, float deviation = 1);

}  // namespace tabiya
