#pragma once

// Moves as games are written down: "Nf3", "exd8=Q+", "O-O".

#include <string>
#include <string_view>

#include "tabiya/chess/moves.h"

namespace tabiya::chess {

/// The move must be legal.
std::string to_san(Move move, const Position& position);

/// Replaces figurines, typographic dashes, annotation glyphs and the letters of other alphabets
/// that look like those of a move with ASCII. Other characters stay.
std::string ascii_spelling(std::string_view text);

/// Besides strict SAN, this accepts 0-0, e8Q, Ng1-f3, ♘f3, UCI moves and trailing annotations.
/// `moves` are the position's legal moves. Throws an Error unless the text names exactly one.
Move parse_san(std::string_view text, const Position& position, const MoveList& moves);

}  // namespace tabiya::chess
