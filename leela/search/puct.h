#pragma once

#include "tabiya/engine/tensor/random.h"
#include "tabiya/leela/search/node.h"
#include "tabiya/leela/search/options.h"

namespace tabiya::leela {

/// Scores the moves of one expanded node by the PUCT formula.
class Puct {
 public:
  struct Choice {
    Node* child = nullptr;  ///< Null stands for the parent's next_edge().
    /// The number of descents in a row that would make this choice, if none were backed up.
    int repeats = 1;
  };

  Puct(const Node& parent, bool is_root, const SearchOptions& options, bool has_moves_left);

  /// A move's score is the sum of these two terms.
  float value(const Node& child) const;
  float exploration(const Node& child) const;

  Choice choose() const;

 private:
  const Node& parent_;
  float exploration_scale_;
  float unvisited_value_;
  bool counts_moves_left_;
};

/// Mixes Dirichlet noise into the priors of the root's children.
void add_dirichlet_noise(Node& root, const SearchOptions& options, RandomKey key);

}  // namespace tabiya::leela
