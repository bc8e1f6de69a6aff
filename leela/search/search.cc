#include "tabiya/leela/search/search.h"

#include <utility>

#include "tabiya/chess/moves.h"
#include "tabiya/leela/search/backup.h"
#include "tabiya/leela/search/puct.h"

namespace tabiya::leela {

Search::Search(SearchOptions options, int64_t max_bytes)
    : options_(std::move(options)), tree_(max_bytes) {}

void Search::clear() {
  tree_.clear();
  pending_leaves_ = 0;
}

void Search::start(const chess::History& game, const SearchRequest& request) {
  const bool reuses_tree = request.reuses_tree && !options_.gumbel && options_.noise_epsilon == 0;
  if (reuses_tree && game.extends(game_)) {
    move_root_to(game);
  } else {
    clear();
  }
  game_ = game;
  request_ = request;
  request_.nodes = std::clamp<int64_t>(request.nodes, 1, kMaxSearchNodes);
  is_game_over_ = chess::legal_moves(game.current()).empty();
  root_moves_ = root_moves(game, request.moves, options_.tablebases.get());
  gumbel_.reset();
  net_value_.reset();
  new_visits_ = depth_sum_ = max_depth_ = 0;
  table_hits_ = root_moves_.by_distance ? 1 : 0;
  // The visits of a kept tree count towards the limit, so a larger tree cannot serve this search.
  const bool is_limited = request_.nodes < kMaxSearchNodes;
  if (visits() > request_.nodes || (is_limited && !request.moves.empty())) clear();
  if (visits() > 0) prepare_root();
}

void Search::move_root_to(const chess::History& game) {
  for (int ply = game_.plies(); ply < game.plies(); ++ply) tree_.advance(game.move(ply));
  Node& root = tree_.root();
  if (root.move_count == 0) return clear();
  // The root is searched even if it is proven, so the visits that ended at its proof are dropped.
  root.state = NodeState::kExpanded;
  root.visits = 1;
  for (const Node& child : Children(root)) root.visits += child.visits;
  // Deeper repetitions of positions before the root are undone when a descent reaches them.
  for (Node& child : Children(root)) {
    if (child.state == NodeState::kRepetition) undo_repetition_draw(std::array{&root, &child});
  }
}

void Search::prepare_root() {
  Node& root = tree_.root();
  while (root.next_edge() != nullptr) tree_.add_child(root);
  const std::vector<chess::Move>& allowed = root_moves_.allowed;
  root_priors_.clear();
  bool allows_any = false;
  for (Node& child : Children(root)) {
    child.is_excluded = std::ranges::count(allowed, child.move) == 0;
    allows_any = allows_any || !child.is_excluded;
    root_priors_.push_back(child.prior);
  }
  for (Node& child : Children(root)) child.is_excluded = child.is_excluded && allows_any;

  const RandomKey noise = request_.key.split("noise");
  if (options_.gumbel) {
    gumbel_.emplace(root, request_.nodes - 1, options_.gumbel_candidates,
                    options_.gumbel_noise ? std::optional(noise) : std::nullopt);
  } else if (options_.noise_epsilon > 0) {
    add_dirichlet_noise(root, options_, noise);
  }
}

const chess::Syzygy* Search::tablebases() const {
  return root_moves_.by_distance ? nullptr : options_.tablebases.get();
}

int Search::depth() const {
  return new_visits_ == 0 ? 1 : static_cast<int>(depth_sum_ / new_visits_);
}

bool Search::can_descend() {
  return !is_game_over_ && visits() + pending_leaves_ < request_.nodes && !is_memory_full();
}

bool Search::is_memory_full() {
  // The next search may have to create all its root's children in a full tree.
  constexpr int kLeavesForRoot = 14;
  return visits() > 0 && !tree_.has_room_for(pending_leaves_ + 1 + kLeavesForRoot);
}

bool Search::is_decided() const {
  int playable = 0;
  for (const Node& child : Children(tree_.root())) {
    if (child.is_excluded) continue;
    if (child.state == NodeState::kLost) return true;
    playable += child.state == NodeState::kWon ? 0 : 1;
  }
  return visits() > 0 && (playable <= 1 || is_every_move_proven());
}

bool Search::is_every_move_proven() const {
  for (const Node& child : Children(tree_.root())) {
    if (!child.is_excluded && !child.is_proven()) return false;
  }
  return visits() > 0;
}

std::optional<int> Search::mate() const {
  if (visits() == 0) return std::nullopt;
  const Node& best = best_child();
  return best.state == NodeState::kLost ? best.moves_to_mate() : std::nullopt;
}

int64_t Search::lead() const {
  const Node& best = best_child();
  int32_t second = 0;
  for (const Node& child : Children(tree_.root())) {
    if (&child != &best && !child.is_excluded && child.state != NodeState::kWon)
      second = std::max(second, child.visits);
  }
  return best.visits - second;
}

const Node& Search::best_child() const {
  if (gumbel_) return gumbel_->best(/*with_noise=*/false);
  return *best_child_of(tree_.root());
}

Descent::End Search::descend(Descent& descent, bool has_moves_left, int max_collisions) {
  has_moves_left_ = has_moves_left;
  std::vector<Node*>& path = descent.path;
  path.assign(1, &tree_.root());
  int repeats = max_collisions;
  while (path.back()->state == NodeState::kExpanded) {
    Node& node = *path.back();
    const bool is_root = path.size() == 1;
    Node* child = nullptr;
    if (gumbel_) {
      child = is_root ? &gumbel_->next() : choose_by_improved_policy(node);
    } else {
      const Puct::Choice choice = Puct(node, is_root, options_, has_moves_left).choose();
      child = choice.child;
      repeats = std::min(repeats, choice.repeats);
    }
    path.push_back(child != nullptr ? child : &tree_.add_child(node));
  }

  Node& leaf = *path.back();
  if (leaf.state == NodeState::kRepetition && leaf.distance >= path.size())
    undo_repetition_draw(path);
  descent.count = leaf.state == NodeState::kPending ? repeats : 1;
  for (Node* node : path) node->in_flight += descent.count;
  if (leaf.state == NodeState::kPending) return Descent::End::kCollision;
  if (leaf.is_terminal()) {
    back_up(path, leaf.value());
    count_visit(descent);
    return Descent::End::kBackedUp;
  }
  leaf.state = NodeState::kPending;
  ++pending_leaves_;
  return Descent::End::kNewLeaf;
}

void Search::finish(const Descent& descent, const NodeEvaluation& evaluation) {
  tree_.expand(*descent.path.back(), evaluation);
  back_up(descent.path, evaluation.value);
  --pending_leaves_;
  count_visit(descent);
  if (descent.path.size() > 1) return;
  net_value_ = evaluation.value;
  prepare_root();
}

void Search::finish(const Descent& descent, LeafResult result) {
  Node& leaf = *descent.path.back();
  leaf.state = result.state;
  leaf.distance = static_cast<uint16_t>(result.distance);
  Value value = result.state == NodeState::kWon    ? Value{.q = 1}
                : result.state == NodeState::kLost ? Value{.q = -1}
                                                   : Value{.d = 1};
  if (result.distance == Node::kTableDistance) {
    // The tables do not say how long the game lasts, so the parent's estimate stays.
    value.m = std::max(descent.path[descent.path.size() - 2]->m - 1, 0.0F);
    ++table_hits_;
  }
  back_up(descent.path, value);
  --pending_leaves_;
  count_visit(descent);
}

void Search::cancel(const Descent& collision) {
  for (Node* node : collision.path) node->in_flight -= collision.count;
}

void Search::count_visit(const Descent& descent) {
  ++new_visits_;
  depth_sum_ += std::ssize(descent.path);
  max_depth_ = std::max(max_depth_, static_cast<int>(descent.path.size()));
}

}  // namespace tabiya::leela
