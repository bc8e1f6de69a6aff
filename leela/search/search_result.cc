// The part of Search that reports on the root and chooses the move to play.

#include <cmath>

#include "tabiya/leela/search/backup.h"
#include "tabiya/leela/search/puct.h"
#include "tabiya/leela/search/search.h"

namespace tabiya::leela {
namespace {

Proof proof_of(const Node& child) {
  if (!child.is_proven()) return Proof::kNone;
  if (child.state == NodeState::kDrawn) return Proof::kDraw;
  return child.state == NodeState::kLost ? Proof::kWin : Proof::kLoss;
}

std::vector<chess::Move> line_from(const Node& child) {
  std::vector<chess::Move> line = {child.move};
  for (const Node* node = best_child_of(child); node != nullptr && node->visits > 0;
       node = best_child_of(*node)) {
    line.push_back(node->move);
  }
  return line;
}

/// Draws by the visits, or by the priors if no move has one. A proven win is always played, and a
/// proven loss only if all moves lose.
size_t draw_move(const std::vector<RootMove>& moves, double temperature, RandomKey key) {
  const RootMove& best = moves.front();
  if (best.proof == Proof::kWin || best.proof == Proof::kLoss) return 0;
  std::vector<double> weights;
  double total = 0;
  for (const RootMove& move : moves) {
    if (move.proof == Proof::kLoss) break;
    const double ratio = best.visits > 0
                             ? static_cast<double>(move.visits) / static_cast<double>(best.visits)
                             : move.prior / best.prior;
    // Noise may have put a move first whose own prior is not the largest.
    total += weights.emplace_back(std::min(std::pow(ratio, 1 / temperature), 1e300));
  }
  double left = total * RandomStream(key).uniform();
  for (size_t i = 0; i < weights.size(); ++i) {
    left -= weights[i];
    if (left < 0) return i;
  }
  return 0;
}

}  // namespace

SearchResult Search::result(int lines) const {
  const Node& root = tree_.root();
  SearchResult result = {.value = root.value(),
                         .net_value = net_value_,
                         .visits = root.visits,
                         .new_visits = new_visits_,
                         .depth = depth(),
                         .max_depth = std::max(max_depth_, 1),
                         .table_hits = table_hits_,
                         .tree_bytes = tree_.bytes()};
  if (is_game_over_) {
    result.value = game_.current().in_check() ? Value{.q = -1} : Value{.d = 1};
    return result;
  }

  struct Ranked {
    const Node* child;
    size_t index;
  };
  std::vector<Ranked> ranked;
  size_t count = 0;
  float move_visits = 0;
  float priors = 0;
  for (const Node& child : Children(root)) {
    if (!child.is_excluded) {
      ranked.push_back({&child, count});
      move_visits += static_cast<float>(child.visits);
      priors += root_priors_[count];
    }
    ++count;
  }
  const Node* best = &best_child();
  std::ranges::stable_sort(ranked, [&](const Ranked& a, const Ranked& b) {
    return b.child != best && (a.child == best || is_better_move(*a.child, *b.child));
  });

  const Puct puct(root, /*is_root=*/true, options_, has_moves_left_);
  const std::vector<float> improved =
      gumbel_ ? gumbel_->target(options_.min_value_range) : std::vector<float>();
  const Node* drawn = gumbel_ ? &gumbel_->best(/*with_noise=*/true) : best;
  result.moves.reserve(ranked.size());
  for (const auto& [child, index] : ranked) {
    if (child == drawn) result.played = result.moves.size();
    result.moves.push_back(
        {.move = child->move,
         .visits = child->visits,
         .in_flight = child->in_flight,
         .prior = root_priors_[index],
         .target = gumbel_           ? improved[index]
                   : move_visits > 0 ? static_cast<float>(child->visits) / move_visits
                   : priors > 0      ? root_priors_[index] / priors
                                     : 1 / static_cast<float>(ranked.size()),
         .value = child->visits > 0 ? child->value().for_parent() : root.value(),
         .net_q = child->move_count > 0 ? std::optional(-child->net_q) : std::nullopt,
         .exploration = puct.exploration(*child),
         .score = puct.value(*child) + puct.exploration(*child),
         .proof = proof_of(*child),
         .mate = child->moves_to_mate()});
  }
  if (!gumbel_ && options_.temperature > 0)
    result.played = draw_move(result.moves, options_.temperature, request_.key.split("move"));
  for (size_t i = 0; i < ranked.size(); ++i) {
    if (std::cmp_less(i, lines) || i == result.played)
      result.moves[i].line = line_from(*ranked[i].child);
  }
  return result;
}

}  // namespace tabiya::leela
