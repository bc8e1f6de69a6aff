#pragma once

// Maps moves on the real board to lc0's 1858 policy indices.

#include <array>

#include "tabiya/chess/moves.h"
#include "tabiya/leela/records/transform.h"

namespace tabiya::leela {

/// The move must be legal in some position with `mover` to move, and with that transform.
int policy_index(chess::Move move, chess::Color mover, Transform transform = {});

/// Returns the index of the same move with the files a to h reversed.
uint16_t mirrored_index(uint16_t index);

/// Index i is bit i % 64 of word i / 64.
using MoveSet = std::array<uint64_t, 30>;
/// Returns the policy indices of legal moves, without a transform.
MoveSet policy_indices(const chess::MoveList& moves, chess::Color mover);

}  // namespace tabiya::leela
