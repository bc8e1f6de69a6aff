#pragma once

#include "tabiya/leela/records/game.h"

namespace tabiya::leela {

struct RescoreOptions {
  /// The weight of the next position's short-term value against this one's root value.
  float short_term_decay = 0;
};

/// Fills in each unknown `plies_left`, and makes a V6 game V7: short-term values and next moves. A
/// V7 game keeps those that it has.
void rescore(Game& game, const RescoreOptions& options);

}  // namespace tabiya::leela
