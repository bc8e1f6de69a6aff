#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <vector>

#include "tabiya/leela/records/record.h"

namespace tabiya::leela {

struct GameId {
  uint32_t source = 0;  ///< In the catalog.
  uint32_t member = 0;  ///< Among the source's games.

  auto operator<=>(const GameId&) const = default;
};

struct PositionId {
  GameId game;
  uint32_t ply = 0;

  auto operator<=>(const PositionId&) const = default;
};

struct Position {
  PositionId id;
  std::shared_ptr<const Record> record;  ///< Null from a restore until its game is read again.
};

/// All that a stage after the pool remembers. Its owner saves and restores it.
struct StageMemory {
  std::vector<Position> positions;
  uint64_t draws = 0;  ///< Random numbers used so far.
};

/// A stage that gives positions. If next() throws, a later call goes on as if it had not.
class PositionSource {
 public:
  virtual ~PositionSource() = default;
  virtual Position next() = 0;
};

}  // namespace tabiya::leela
