#include "tabiya/leela/train/scores.h"

namespace tabiya::leela {

void Scores::merge(const Scores& other) {
  if (other.positions == 0) return;
  positions += other.positions;
  const double share = static_cast<double>(other.positions) / static_cast<double>(positions);
  const auto move = [share](double& mean, double towards) { mean += share * (towards - mean); };
  move(loss, other.loss);
  for (const auto& [key, value] : other.terms) move(terms[key], value);
  for (const auto& [key, value] : other.accuracies) move(accuracies[key], value);
}

}  // namespace tabiya::leela
