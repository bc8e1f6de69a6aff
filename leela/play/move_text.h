#pragma once

// A line of moves as people write it: "1. e4 c5 2. Nf3".

#include <span>
#include <string>
#include <string_view>

#include "tabiya/chess/history.h"

namespace tabiya::leela {

/// Plays moves in SAN or UCI notation, with or without move numbers and a final result. Throws a
/// chess::Error at the first one that is not legal, and leaves those before it played.
void play_move_text(chess::History& game, std::string_view text);

/// The moves must be legal.
std::string move_text(chess::Position position, std::span<const chess::Move> moves);

}  // namespace tabiya::leela
