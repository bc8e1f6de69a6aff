#pragma once

// Gumbel root search (Danihelka et al., 2022), which improves on the policy with very few visits.
// It needs each descent to be backed up before the next one begins.

#include <optional>
#include <vector>

#include "tabiya/engine/tensor/random.h"
#include "tabiya/leela/search/node.h"

namespace tabiya::leela {

/// The move to search at a node below the root. Null stands for the node's next_edge().
Node* choose_by_improved_policy(const Node& parent);

/// Spreads a budget of visits over the root's moves by sequential halving.
class GumbelRoot {
 public:
  /// All the root's children must exist. Without a key there is no noise.
  GumbelRoot(const Node& root, int64_t budget, int64_t max_candidates,
             std::optional<RandomKey> noise);

  /// The move that gets the next visit.
  Node& next();
  /// The best of the most visited moves, or the shortest proven win.
  const Node& best(bool with_noise) const;
  /// The improved policy, which is the training target, in the order of the root's children.
  std::vector<float> target(float min_value_range) const;

 private:
  struct Candidate {
    Node* child;
    float logit;
    float noise;
  };

  const Node* shortest_win() const;

  const Node& root_;
  int64_t budget_;
  std::vector<Candidate> candidates_;  ///< The first `remaining_` take part in this round.
  int64_t remaining_;
  int64_t rounds_;
  int64_t visits_in_round_ = 0;
};

}  // namespace tabiya::leela
