#pragma once

// Positions as the web pages draw them. The pages know no rules, so all that they show is here.

#include <nlohmann/json.hpp>

#include "tabiya/chess/history.h"
#include "tabiya/leela/infer/predictor.h"

namespace tabiya::leela {

/// A legal move's `uci`, `san`, `from`, `to` and, for a promotion, `promotion`. For castling,
/// `rook` is the rook's square, and `to` is the king's destination unless it is Chess960.
nlohmann::json move_view(chess::Move move, const chess::Position& position);

/// The current position's `fen` and `to_move`, and where they apply, the `last` move and the square
/// of a king in `check`.
nlohmann::json position_view(const chess::History& game);

/// The net's likeliest moves, as `policy`, each with its probability `p`. If the net has a value
/// head, `wdl` has the chances that White wins, draws and loses. The game must have a legal move.
nlohmann::json evaluation_view(const Predictor& predictor, const chess::History& game);

}  // namespace tabiya::leela
