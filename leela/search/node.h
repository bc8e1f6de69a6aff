#pragma once

// What a search tree is made of.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "tabiya/chess/types.h"

namespace tabiya::leela {

/// The value of a position for the side to move.
struct Value {
  float q = 0;  ///< P(win) - P(loss)
  float d = 0;  ///< P(draw)
  float m = 0;  ///< The plies that are left.

  /// The same value for the side that moved one ply earlier.
  Value for_parent() const { return {-q, d, m + 1}; }
};

/// A legal move and its prior probability, which is kept to 12 significant bits.
class Edge {
 public:
  Edge() = default;
  Edge(chess::Move move, float prior)
      : move_(move),
        prior_(static_cast<uint16_t>(
            (std::bit_cast<uint32_t>(std::max(prior, kMinPrior)) - kMinBits + 0x800) >> 12)) {}

  chess::Move move() const { return move_; }
  float prior() const { return std::bit_cast<float>((uint32_t{prior_} << 12) + kMinBits); }

 private:
  static constexpr float kMinPrior = 0x1p-31F;
  static constexpr uint32_t kMinBits = std::bit_cast<uint32_t>(kMinPrior);

  chess::Move move_;
  uint16_t prior_;
};

/// What the net says of a position, in the form that the tree stores.
struct NodeEvaluation {
  /// No position of a real game has more than 218 moves.
  static constexpr int kMaxMoves = 255;

  Value value;
  int move_count = 0;
  std::array<Edge, kMaxMoves> edges;  ///< By falling prior.
};

/// The moves of a node that have no child yet are kept in a chain of these blocks.
struct EdgeBlock {
  static constexpr int kEdges = 14;

  EdgeBlock* next;
  std::array<Edge, kEdges> edges;
};

enum class NodeState : uint8_t {
  kNew,
  kPending,  ///< The node waits for its evaluation.
  kExpanded,
  /// The position occurred `distance` plies earlier. It is a draw while that lies within the tree.
  kRepetition,
  // The side to move has one of these proven results.
  kDrawn,
  kWon,
  kLost,
};

/// A position in the tree. It takes one cache line.
struct Node {
  /// A `distance` of at least this comes from a tablebase, and does not count plies to mate.
  static constexpr int kTableDistance = 30'000;
  static constexpr int kLookahead = 4;

  Node* first_child = nullptr;  ///< Children are created in the order of falling priors.
  Node* next_sibling = nullptr;
  // These two count blocks from this node, which takes half the room of a pointer. 0 is none.
  int32_t edges_offset = 0;
  /// Leads to the sibling kLookahead places on. Fetching it early lets cache misses overlap.
  int32_t lookahead_offset = 0;

  // These are the means over the visits, for the side to move.
  double q = 0;
  float d = 0;
  float m = 0;

  int32_t visits = 0;
  int32_t in_flight = 0;  ///< Descents that have passed through and are not yet backed up.
  float prior = 0;
  float net_q = 0;  ///< The net's own value of this position.

  chess::Move move = {0, 0};  ///< The move that leads here.
  uint16_t distance = 0;      ///< The plies to mate, if the node is won or lost.
  NodeState state = NodeState::kNew;
  uint8_t move_count = 0;
  uint8_t child_count = 0;
  bool is_excluded = false;  ///< The move is one of the root's, and must not be searched.

  EdgeBlock* edges() const {
    return edges_offset == 0 ? nullptr
                             : reinterpret_cast<EdgeBlock*>(const_cast<Node*>(this) + edges_offset);
  }
  int32_t offset_of(const void* block) const {
    return block == nullptr ? 0 : static_cast<int32_t>(static_cast<const Node*>(block) - this);
  }

  Value value() const { return {static_cast<float>(q), d, m}; }
  bool is_proven() const { return state >= NodeState::kDrawn; }
  /// A descent ends at such a node, and backs up its exact value.
  bool is_terminal() const { return state >= NodeState::kRepetition; }
  /// The moves to mate as the parent counts them: negative if the parent's side is mated.
  std::optional<int> moves_to_mate() const {
    if (state < NodeState::kWon || distance >= kTableDistance) return std::nullopt;
    return (state == NodeState::kLost ? 1 : -1) * (distance / 2 + 1);
  }
  /// The likeliest move that has no child yet, or null.
  const Edge* next_edge() const {
    return child_count < move_count ? &edges()->edges[child_count % EdgeBlock::kEdges] : nullptr;
  }
};

/// A node's children, for range-based loops.
class Children {
 public:
  struct Iterator {
    Node* node;
    Node& operator*() const { return *node; }
    void operator++() { node = node->next_sibling; }
    bool operator==(const Iterator&) const = default;
  };

  explicit Children(const Node& parent) : first_(parent.first_child) {}
  Iterator begin() const { return {first_}; }
  Iterator end() const { return {nullptr}; }

 private:
  Node* first_;
};

}  // namespace tabiya::leela
