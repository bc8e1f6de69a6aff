#pragma once

// Carries values and proofs from a leaf to the root. A path starts with the root.

#include <span>

#include "tabiya/leela/search/node.h"

namespace tabiya::leela {

/// Adds a visit with the leaf's value to every node of the path, and ends its flight. A terminal
/// leaf's first visit may prove its ancestors, but never the root.
void back_up(std::span<Node* const> path, Value value);

/// Takes back all visits of the repetition draw that ends the path, and makes it a new node again.
void undo_repetition_draw(std::span<Node* const> path);

/// Whether the move to `a` is a better one to play than that to its sibling `b`. The order is: the
/// shortest proven win, then the most visits, the highest value and the highest prior, and last the
/// longest proven loss.
bool is_better_move(const Node& a, const Node& b);
/// The best child by that order that is not excluded, or null if there is none.
const Node* best_child_of(const Node& parent);

}  // namespace tabiya::leela
