#pragma once

#include <span>
#include <vector>

#include "tabiya/chess/history.h"
#include "tabiya/chess/syzygy.h"

namespace tabiya::leela {

struct RootMoves {
  std::vector<chess::Move> allowed;  ///< If it is empty, all legal moves are allowed.
  /// Whether the tables' distances chose them. Any of them then keeps the result and makes enough
  /// progress, so the search looks for mates and does not probe.
  bool by_distance = false;
};

/// Keeps those of the `wanted` moves that hold the best result in the tablebases, which may be
/// null. No wanted move stands for all legal moves.
RootMoves root_moves(const chess::History& game, std::span<const chess::Move> wanted,
                     const chess::Syzygy* tablebases);

}  // namespace tabiya::leela
