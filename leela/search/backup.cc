#include "tabiya/leela/search/backup.h"

#include <tuple>

namespace tabiya::leela {
namespace {

void set_value(Node& node, Value value) {
  node.q = value.q;
  node.d = value.d;
  node.m = value.m;
}

/// Returns the child whose proven result decides the node's, if there is one.
const Node* deciding_child(const Node& node) {
  const Node* best = nullptr;
  bool all_are_proven = node.child_count == node.move_count;
  for (const Node& child : Children(node)) {
    all_are_proven = all_are_proven && child.is_proven();
    if (child.is_proven() && (best == nullptr || is_better_move(child, *best))) best = &child;
  }
  return best != nullptr && (all_are_proven || best->state == NodeState::kLost) ? best : nullptr;
}

NodeState opposite(NodeState result) {
  if (result == NodeState::kDrawn) return result;
  return result == NodeState::kWon ? NodeState::kLost : NodeState::kWon;
}

}  // namespace

void back_up(std::span<Node* const> path, Value value) {
  Node& leaf = *path.back();
  bool has_new_proof = leaf.is_proven() && leaf.visits == 0;
  if (leaf.visits == 0) set_value(leaf, value);
  ++leaf.visits;
  --leaf.in_flight;

  // A proof also corrects the node's earlier visits, which changes its ancestors' sums by this.
  Value correction;
  for (size_t depth = path.size() - 1; depth-- > 0;) {
    Node& node = *path[depth];
    value = value.for_parent();
    correction.q = -correction.q;
    const Node* decider =
        has_new_proof && depth > 0 && !node.is_proven() ? deciding_child(node) : nullptr;
    has_new_proof = decider != nullptr;
    if (has_new_proof) {
      value = decider->value().for_parent();
      const auto visits = static_cast<float>(node.visits);
      correction = {visits * (value.q - static_cast<float>(node.q)), visits * (value.d - node.d),
                    visits * (value.m - node.m)};
      node.state = opposite(decider->state);
      node.distance = decider->distance + 1;
      set_value(node, value);
    } else if (node.is_proven()) {
      // Another descent proved the node while this one was in flight.
      value = node.value();
      correction = {};
    } else {
      const float share = 1 / static_cast<float>(node.visits + 1);
      node.q += (value.q + correction.q - node.q) * share;
      node.d += (value.d + correction.d - node.d) * share;
      node.m += (value.m + correction.m - node.m) * share;
    }
    ++node.visits;
    --node.in_flight;
  }
}

void undo_repetition_draw(std::span<Node* const> path) {
  Node& leaf = *path.back();
  const auto removed = static_cast<float>(leaf.visits);
  Value value = leaf.value();
  for (size_t depth = path.size() - 1; depth-- > 0;) {
    Node& node = *path[depth];
    value = value.for_parent();
    node.visits -= leaf.visits;
    const float share = removed / static_cast<float>(node.visits);
    node.q = std::clamp(node.q + (node.q - value.q) * share, -1.0, 1.0);
    node.d = std::clamp(node.d + (node.d - value.d) * share, 0.0F, 1.0F);
    node.m = std::max(node.m + (node.m - value.m) * share, 0.0F);
  }
  leaf.visits = 0;
  leaf.distance = 0;
  leaf.state = NodeState::kNew;
  set_value(leaf, {});
}

bool is_better_move(const Node& a, const Node& b) {
  const auto rank = [](const Node& child) {
    // The state is the opponent's.
    const int result = child.state == NodeState::kLost  ? 1
                       : child.state == NodeState::kWon ? -1
                                                        : 0;
    return std::tuple(result, -result * child.distance, child.visits, -child.q, child.prior);
  };
  return rank(a) > rank(b);
}

const Node* best_child_of(const Node& parent) {
  const Node* best = nullptr;
  for (const Node& child : Children(parent)) {
    if (!child.is_excluded && (best == nullptr || is_better_move(child, *best))) best = &child;
  }
  return best;
}

}  // namespace tabiya::leela
