#pragma once

#include "tabiya/leela/records/replay.h"

namespace tabiya::leela {

/// Throws BadGame if a validated game's last move mates or stalemates against its result, or if
/// both sides win or both lose. It allows for what tablebases and deblundering may have changed.
void check_results(const Game& game, const Replay& replayed);

}  // namespace tabiya::leela
