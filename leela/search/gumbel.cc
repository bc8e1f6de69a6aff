#include "tabiya/leela/search/gumbel.h"

#include <cmath>
#include <functional>
#include <limits>
#include <utility>

#include "tabiya/leela/search/backup.h"

namespace tabiya::leela {
namespace {

/// What a node's search adds to the logits of its moves: their values, rescaled to [0, 1] and
/// weighted by the visits. An unvisited move counts as a mix of the net's value and the others'.
/// The largest bonus is shifted to 0, so that exp() cannot overflow.
class ValueBonus {
 public:
  explicit ValueBonus(const Node& parent, float min_range = 0) {
    float visited_prior = 0;
    float weighted_q = 0;
    float low = std::numeric_limits<float>::infinity();
    int max_visits = 0;
    for (const Node& child : Children(parent)) {
      if (child.visits == 0) continue;
      const auto q = static_cast<float>(-child.q);
      visits_ += static_cast<float>(child.visits);
      max_visits = std::max(max_visits, child.visits);
      visited_prior += child.prior;
      weighted_q += child.prior * q;
      low = std::min(low, q);
      high_ = std::max(high_, q);
    }
    mixed_ = visits_ == 0 ? parent.net_q
                          : (parent.net_q + visits_ * weighted_q / visited_prior) / (1 + visits_);
    high_ = std::max(high_, mixed_);
    scale_ = 0.1F * static_cast<float>(50 + max_visits) /
             std::max({high_ - std::min(low, mixed_), min_range, 1e-8F});
  }

  float of_unvisited() const { return scale_ * (mixed_ - high_); }
  float of(const Node& child) const {
    return child.visits == 0 ? of_unvisited() : scale_ * (static_cast<float>(-child.q) - high_);
  }
  /// The sum of the moves' visits.
  float visits() const { return visits_; }

 private:
  float visits_ = 0;
  float mixed_ = 0;
  float high_ = -std::numeric_limits<float>::infinity();
  float scale_ = 0;
};

}  // namespace

Node* choose_by_improved_policy(const Node& parent) {
  const ValueBonus bonus(parent);
  std::array<float, NodeEvaluation::kMaxMoves> weights;
  size_t index = 0;
  float total = std::numeric_limits<float>::min();
  float other_prior = 1;
  for (const Node& child : Children(parent)) {
    total += weights[index++] = child.prior * std::exp(bonus.of(child));
    other_prior -= child.prior;
  }
  float best = -std::numeric_limits<float>::infinity();
  // Moves without a child share one bonus, so only the likeliest of them can be the best.
  if (const Edge* edge = parent.next_edge()) {
    const float factor = std::exp(bonus.of_unvisited());
    total += std::max(other_prior, edge->prior()) * factor;
    best = edge->prior() * factor / total;
  }
  Node* choice = nullptr;
  index = 0;
  for (Node& child : Children(parent)) {
    const float score =
        weights[index++] / total - static_cast<float>(child.visits) / (1 + bonus.visits());
    if (score <= best) continue;
    best = score;
    choice = &child;
  }
  return choice;
}

GumbelRoot::GumbelRoot(const Node& root, int64_t budget, int64_t max_candidates,
                       std::optional<RandomKey> noise)
    : root_(root), budget_(budget) {
  RandomStream draws(noise.value_or(RandomKey(0)));
  const auto draw = [&] {
    return static_cast<float>(-std::log(-std::log(std::max(draws.uniform(), 0x1p-54))));
  };
  for (Node& child : Children(root)) {
    if (!child.is_excluded)
      candidates_.push_back({&child, std::log(child.prior), noise ? draw() : 0});
  }
  std::ranges::stable_sort(candidates_, std::greater(),
                           [](const Candidate& move) { return move.noise + move.logit; });
  remaining_ = std::min(max_candidates, std::ssize(candidates_));
  rounds_ = std::max<int64_t>(std::bit_width(static_cast<uint64_t>(remaining_ - 1)), 1);
}

Node& GumbelRoot::next() {
  const int64_t visits_each = std::max<int64_t>(budget_ / (rounds_ * remaining_), 1);
  if (visits_in_round_ == visits_each * remaining_) {
    const ValueBonus bonus(root_);
    std::ranges::stable_sort(
        candidates_.begin(), candidates_.begin() + remaining_, std::greater(),
        [&](const Candidate& move) { return move.noise + move.logit + bonus.of(*move.child); });
    remaining_ = std::min(remaining_, std::max<int64_t>(remaining_ / 2, 2));
    visits_in_round_ = 0;
  }
  return *candidates_[visits_in_round_++ % remaining_].child;
}

const Node* GumbelRoot::shortest_win() const {
  const Node* win = nullptr;
  for (const Candidate& move : candidates_) {
    if (move.child->state == NodeState::kLost &&
        (win == nullptr || is_better_move(*move.child, *win))) {
      win = move.child;
    }
  }
  return win;
}

const Node& GumbelRoot::best(bool with_noise) const {
  if (const Node* win = shortest_win()) return *win;
  const ValueBonus bonus(root_);
  const auto rank = [&](const Candidate& move) {
    return std::pair(move.child->visits,
                     (with_noise ? move.noise : 0) + move.logit + bonus.of(*move.child));
  };
  return *std::ranges::max(candidates_, {}, rank).child;
}

std::vector<float> GumbelRoot::target(float min_value_range) const {
  const Node* win = shortest_win();
  const ValueBonus bonus(root_, min_value_range);
  std::vector<float> target;
  for (const Node& child : Children(root_)) {
    const bool is_possible =
        !child.is_excluded &&
        (win == nullptr || (child.state == NodeState::kLost && child.distance == win->distance));
    target.push_back(!is_possible     ? -std::numeric_limits<float>::infinity()
                     : win != nullptr ? 0
                                      : std::log(child.prior) + bonus.of(child));
  }
  const float largest = std::ranges::max(target);
  float total = 0;
  for (float& share : target) total += share = std::exp(share - largest);
  for (float& share : target) share /= total;
  return target;
}

}  // namespace tabiya::leela
