#pragma once

#include <memory>
#include <optional>

#include "tabiya/chess/syzygy.h"
#include "tabiya/leela/records/planes.h"

namespace tabiya::leela {

/// How a search chooses its moves. The defaults are lc0's for play.
struct SearchOptions {
  /// PUCT's exploration constant is cpuct + cpuct_factor * ln(1 + visits / 38739).
  float cpuct = 1.745F;
  float cpuct_factor = 3.894F;
  std::optional<float> root_cpuct;  ///< Replaces `cpuct` at the root.
  /// An unvisited move counts as its parent's value, less this times the square root of the visited
  /// moves' priors. FPU stands for first-play urgency.
  float fpu_reduction = 0.33F;
  std::optional<float> root_fpu;  ///< A fixed value for the root's unvisited moves.
  float policy_temperature = 1.359F;
  /// With 0 the best move is played. Otherwise one is drawn, by visits ^ (1 / temperature).
  float temperature = 0;
  /// The share of Dirichlet noise in the root's priors, and its concentration.
  float noise_epsilon = 0;
  float noise_alpha = 0.3F;

  /// Uses Gumbel root search in place of PUCT. It ignores all the options above.
  bool gumbel = false;
  bool gumbel_noise = false;       ///< Self-play draws the noise, and matches do not.
  int64_t gumbel_candidates = 16;  ///< The most moves that it searches at the root.
  /// The target stretches the moves' values to a fixed range, as if they spanned at least this.
  float min_value_range = 0;

  /// A position that occurs for the second time within the tree counts as a draw.
  bool twofold_draws = true;
  /// So does one that occurred first before the root. The tree must then not be reused.
  bool any_repetition_draws = false;
  HistoryFill history_fill = HistoryFill::kFenOnly;
  std::shared_ptr<const chess::Syzygy> tablebases;

  float prior_temperature() const { return gumbel ? 1 : policy_temperature; }
  friend bool operator==(const SearchOptions&, const SearchOptions&) = default;
};

}  // namespace tabiya::leela
