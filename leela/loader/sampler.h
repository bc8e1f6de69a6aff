#pragma once

#include <cstdint>
#include <utility>

#include "tabiya/engine/tensor/random.h"
#include "tabiya/leela/loader/position.h"

namespace tabiya::leela {

/// Shuffles through a reservoir: once that is full, each position takes the place of a random one,
/// which goes out.
class Sampler final : public PositionSource {
 public:
  Sampler(PositionSource& input, int64_t size, RandomKey key, StageMemory& memory)
      : input_(input), size_(size), key_(key), memory_(memory) {}

  Position next() override {
    std::vector<Position>& slots = memory_.positions;
    while (std::ssize(slots) < size_) slots.push_back(input_.next());
    Position position = input_.next();
    std::swap(position, slots[RandomStream(key_, memory_.draws++).below(slots.size())]);
    return position;
  }

 private:
  PositionSource& input_;
  int64_t size_;
  RandomKey key_;
  StageMemory& memory_;
};

}  // namespace tabiya::leela
