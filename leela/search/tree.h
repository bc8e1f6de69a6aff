#pragma once

#include "tabiya/leela/search/node.h"
#include "tabiya/leela/search/reserved_memory.h"

namespace tabiya::leela {

/// Owns a search tree's memory. Nodes and edges take blocks of one size, so it never fragments.
/// Discarded subtrees are taken apart only as their blocks are needed, so moving the root takes no
/// time, however large the tree is.
class Tree {
 public:
  /// A node with up to 56 legal moves takes at most this much.
  static constexpr int64_t kBytesPerNode = 320;

  explicit Tree(int64_t max_bytes);

  Node& root() const { return *root_; }
  /// The memory that has been taken from the system.
  int64_t bytes() const;
  /// Whether that many more leaves can be added and expanded within the limit. The caller must ask:
  /// the functions that add to the tree never refuse.
  bool has_room_for(int leaves);

  /// Gives a leaf its moves.
  void expand(Node& leaf, const NodeEvaluation& evaluation);
  /// Turns the parent's next_edge() into its last child.
  Node& add_child(Node& parent);

  /// Makes the child with that move the root. Without such a child, the tree is cleared.
  void advance(chess::Move move);
  void clear();

 private:
  struct alignas(64) Block {
    Block* next_free;
  };
  /// A new root's children are added without asking for room, so the memory has this margin.
  static constexpr int64_t kSpareBlocks = 1024;

  void* allocate();
  void release(void* block);
  void discard(Node* subtree);
  /// Releases the blocks of one discarded node.
  void collect();

  int64_t max_blocks_;
  ReservedMemory memory_;
  int64_t blocks_taken_ = 0;  ///< From the front of the memory.
  Block* free_ = nullptr;
  int64_t free_count_ = 0;
  Node* discarded_ = nullptr;  ///< The roots of discarded subtrees, linked as siblings.
  Node* root_ = nullptr;
};

}  // namespace tabiya::leela
