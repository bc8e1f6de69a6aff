#pragma once

#include <string>

#include "tabiya/leela/records/game.h"

namespace tabiya::leela::testing {

/// A good V6 game. Each record's best_m is `tag`, and its played_m is its ply.
inline Game sample_game(int tag, int plies) {
  Game game(plies);
  for (int ply = 0; ply < plies; ++ply) {
    Record& record = game[ply];
    record.policy.entries = {{0, 0.25F}, {static_cast<uint16_t>(1 + ply % 1800), 0.75F}, {1857, 0}};
    record.planes[ply % 104] = 0x0102040810204080;
    record.best.m = static_cast<float>(tag);
    record.played.m = static_cast<float>(ply);
    record.visits = 1;
  }
  return game;
}

inline std::string bytes_of(const Game& game) {
  std::string bytes;
  for (const Record& record : game) bytes += serialize_record(record);
  return bytes;
}

}  // namespace tabiya::leela::testing
