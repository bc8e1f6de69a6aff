#include "tabiya/leela/search/tree.h"

#include <new>
#include <utility>

namespace tabiya::leela {

Tree::Tree(int64_t max_bytes)
    : max_blocks_(std::clamp<int64_t>(max_bytes / int64_t{sizeof(Block)}, kSpareBlocks,
                                      INT32_MAX - kSpareBlocks)),
      memory_((max_blocks_ + kSpareBlocks) * int64_t{sizeof(Block)}) {
  static_assert(sizeof(Node) == sizeof(Block) && sizeof(EdgeBlock) == sizeof(Block));
  clear();
}

int64_t Tree::bytes() const { return blocks_taken_ * int64_t{sizeof(Block)}; }

bool Tree::has_room_for(int leaves) {
  constexpr int64_t kMaxBlocksPerLeaf = 2 + NodeEvaluation::kMaxMoves / EdgeBlock::kEdges;
  const auto fits = [&] {
    return max_blocks_ - blocks_taken_ + free_count_ >= leaves * kMaxBlocksPerLeaf;
  };
  while (!fits() && discarded_ != nullptr) collect();
  return fits();
}

void Tree::expand(Node& leaf, const NodeEvaluation& evaluation) {
  leaf.state = NodeState::kExpanded;
  leaf.net_q = evaluation.value.q;
  leaf.move_count = static_cast<uint8_t>(evaluation.move_count);
  EdgeBlock* first_block = nullptr;
  EdgeBlock** link = &first_block;
  for (int first = 0; first < evaluation.move_count; first += EdgeBlock::kEdges) {
    auto* block = new (allocate()) EdgeBlock;
    std::copy_n(&evaluation.edges[first],
                std::min(EdgeBlock::kEdges, evaluation.move_count - first), block->edges.begin());
    *link = block;
    link = &block->next;
  }
  *link = nullptr;
  leaf.edges_offset = leaf.offset_of(first_block);
}

Node& Tree::add_child(Node& parent) {
  const Edge edge = *parent.next_edge();
  ++parent.child_count;
  if (parent.child_count % EdgeBlock::kEdges == 0 || parent.child_count == parent.move_count) {
    EdgeBlock* used = parent.edges();
    parent.edges_offset = parent.offset_of(used->next);
    release(used);
  }
  Node* child = new (allocate()) Node{.prior = edge.prior(), .move = edge.move()};
  Node** link = &parent.first_child;
  for (int ahead = parent.child_count - 1; ahead > 0; --ahead, link = &(*link)->next_sibling) {
    if (ahead == Node::kLookahead) (*link)->lookahead_offset = (*link)->offset_of(child);
  }
  *link = child;
  return *child;
}

void Tree::advance(chess::Move move) {
  for (Node** link = &root_->first_child; *link != nullptr; link = &(*link)->next_sibling) {
    Node* child = *link;
    if (child->move != move) continue;
    *link = std::exchange(child->next_sibling, nullptr);
    discard(std::exchange(root_, child));
    return;
  }
  clear();
}

void Tree::clear() {
  if (root_ != nullptr) discard(root_);
  root_ = new (allocate()) Node;
}

void* Tree::allocate() {
  if (free_ == nullptr && discarded_ != nullptr) collect();
  if (free_ != nullptr) {
    --free_count_;
    return std::exchange(free_, free_->next_free);
  }
  return memory_.data() + blocks_taken_++ * sizeof(Block);
}

void Tree::release(void* block) {
  free_ = new (block) Block{free_};
  ++free_count_;
}

void Tree::discard(Node* subtree) { subtree->next_sibling = std::exchange(discarded_, subtree); }

void Tree::collect() {
  Node* node = std::exchange(discarded_, discarded_->next_sibling);
  for (Node* child = node->first_child; child != nullptr;)
    discard(std::exchange(child, child->next_sibling));
  for (EdgeBlock* block = node->edges(); block != nullptr;)
    release(std::exchange(block, block->next));
  release(node);
}

}  // namespace tabiya::leela
