#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace tabiya::leela {

/// A metric's values, by tag.
using Scalars = std::map<std::string, double>;

/// Means over some positions.
struct Scores {
  int64_t positions = 0;
  double loss = 0;                      ///< The weighted sum of the terms.
  std::map<std::string, double> terms;  ///< The unweighted terms, by key.
  /// By the key of each policy and value term: how often the likeliest legal move is the target's,
  /// and how often the likeliest of win, draw and loss is. A training step gives it on request.
  std::map<std::string, double> accuracies;

  /// Makes these the means over both sets of positions.
  void merge(const Scores& other);
};

}  // namespace tabiya::leela
