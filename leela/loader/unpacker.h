#pragma once

#include <cstdint>
#include <vector>

#include "tabiya/leela/loader/pool.h"

namespace tabiya::leela {

/// The plies that use number `use` takes from a game. In each round every ply gets a new number in
/// [0, 1), and each use takes the next slice of width `rate`. So a round gives every ply exactly
/// once, and one use may take the end of a round and the start of the next.
std::vector<uint32_t> plies_of_use(RandomKey game, uint32_t plies, uint64_t use, double rate);

/// Gives the share `rate` of each drawn game's positions, and never a placeholder.
class Unpacker final : public PositionSource {
 public:
  Unpacker(Pool& pool, const Catalog& catalog, float rate, RandomKey key, StageMemory& memory)
      : pool_(pool), catalog_(catalog), rate_(rate), key_(key), pending_(memory.positions) {}

  Position next() override;

 private:
  Pool& pool_;
  const Catalog& catalog_;
  float rate_;
  RandomKey key_;
  std::vector<Position>& pending_;  ///< The next one is last.
};

}  // namespace tabiya::leela
