#include "tabiya/leela/search/puct.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

namespace tabiya::leela {
namespace {

constexpr float kCpuctBase = 38739;
/// The game's length matters only where the value is further than this from 0.
constexpr float kMovesLeftThreshold = 0.8F;

/// Favours short wins and long losses. `extra_plies` is the child's length less its parent's.
float moves_left_bonus(float q, float extra_plies) {
  const float x = std::max(std::abs(q) - kMovesLeftThreshold, 0.0F) / (1 - kMovesLeftThreshold);
  const float effect = std::clamp(0.0027F * extra_plies, -0.0345F, 0.0345F);
  return (q > 0 ? -effect : effect) * (1.6521F * x - 0.6521F * x * x);
}

/// A move that is proven to lose is not explored.
float prior_of(const Node& child) { return child.state == NodeState::kWon ? 0 : child.prior; }

/// Marsaglia and Tsang's method. The standard library's distributions differ between platforms.
double draw_gamma(double shape, RandomStream& draws) {
  const auto positive = [&] { return 1 - draws.uniform(); };
  const double d = shape + 1 - 1.0 / 3;
  while (true) {
    const double radius = std::sqrt(-2 * std::log(positive()));
    const double normal = radius * std::cos(2 * std::numbers::pi * draws.uniform());
    const double v = std::pow(1 + normal / std::sqrt(9 * d), 3);
    if (v > 0 && std::log(positive()) < normal * normal / 2 + d * (1 - v + std::log(v)))
      return d * v * std::pow(positive(), 1 / shape);
  }
}

}  // namespace

Puct::Puct(const Node& parent, bool is_root, const SearchOptions& options, bool has_moves_left)
    : parent_(parent),
      counts_moves_left_(has_moves_left && std::abs(parent.q) > kMovesLeftThreshold) {
  const auto visits = static_cast<float>(parent.visits);
  const float cpuct = (is_root ? options.root_cpuct.value_or(options.cpuct) : options.cpuct) +
                      options.cpuct_factor * std::log(1 + visits / kCpuctBase);
  exploration_scale_ = cpuct * std::sqrt(std::max(visits - 1, 1.0F));
  float visited_prior = 0;
  __builtin_prefetch(parent.edges());
  for (const Node& child : Children(parent)) {
    __builtin_prefetch(&child + child.lookahead_offset);
    visited_prior += child.visits > 0 ? prior_of(child) : 0;
  }
  unvisited_value_ =
      is_root && options.root_fpu
          ? *options.root_fpu
          : static_cast<float>(parent.q) - options.fpu_reduction * std::sqrt(visited_prior);
}

float Puct::value(const Node& child) const {
  if (child.visits == 0) return unvisited_value_;
  const auto q = static_cast<float>(-child.q);
  return counts_moves_left_ ? q + moves_left_bonus(q, child.m - parent_.m) : q;
}

float Puct::exploration(const Node& child) const {
  return exploration_scale_ * prior_of(child) /
         static_cast<float>(1 + child.visits + child.in_flight);
}

Puct::Choice Puct::choose() const {
  Choice choice;
  float best = -std::numeric_limits<float>::infinity();
  float second = best;
  const auto consider = [&](Node* child, float score) {
    second = std::max(second, std::min(score, best));
    if (score <= best) return;
    best = score;
    choice.child = child;
  };
  for (Node& child : Children(parent_)) {
    if (!child.is_excluded) consider(&child, value(child) + exploration(child));
  }
  if (const Edge* edge = parent_.next_edge())
    consider(nullptr, unvisited_value_ + exploration_scale_ * edge->prior());
  if (choice.child == nullptr) return choice;

  // Each descent in flight shrinks the exploration term, until the runner-up overtakes the move.
  constexpr float kMaxRepeats = 1e6F;
  const Node& child = *choice.child;
  const float gap = second - value(child);
  const float repeats = gap <= 0 ? kMaxRepeats
                                 : exploration_scale_ * prior_of(child) / gap -
                                       static_cast<float>(child.visits + child.in_flight);
  choice.repeats = static_cast<int>(std::clamp(repeats, 1.0F, kMaxRepeats));
  return choice;
}

void add_dirichlet_noise(Node& root, const SearchOptions& options, RandomKey key) {
  RandomStream draws(key);
  std::vector<double> noise(root.child_count);
  double total = std::numeric_limits<double>::min();
  for (double& share : noise) total += share = draw_gamma(options.noise_alpha, draws);
  size_t index = 0;
  for (Node& child : Children(root)) {
    child.prior =
        std::lerp(child.prior, static_cast<float>(noise[index++] / total), options.noise_epsilon);
  }
}

}  // namespace tabiya::leela
