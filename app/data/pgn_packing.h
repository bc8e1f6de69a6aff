#pragma once

#include "tabiya/app/data/packs.h"
#include "tabiya/leela/pgn/import.h"

namespace tabiya::app {

/// Converts the games into the packs, and shows the progress and each fault. Throws an Error if a
/// file could not be read to its end, after the other games are written, or if there is no game.
Report pack_pgn(const leela::ImportSpec& spec, Packs& packs);

}  // namespace tabiya::app
