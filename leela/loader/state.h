#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tabiya/leela/loader/position.h"

namespace tabiya::leela {

struct PoolState {
  struct Entry {
    GameId game;
    uint64_t uses = 0;
    bool undrawn = false;  ///< In this pass.
    bool bad = false;
  };

  uint64_t pass = 0;
  std::vector<Entry> games;
};

/// Where a stream stands. Its game ids refer to `sources`, and its positions have no records.
struct StreamState {
  uint64_t seed = 0;
  std::vector<std::string> sources;
  PoolState pool;
  std::vector<StageMemory> stages;
};

std::string serialize_state(const StreamState& state);
/// Nothing if the bytes are not a whole state of a version that we know.
std::optional<StreamState> parse_state(const std::string& bytes);

}  // namespace tabiya::leela
