#include "tabiya/leela/model/penalties.h"

#include <numeric>

#include "tabiya/leela/model/network.h"
#include "tabiya/leela/model/parameters.h"

namespace tabiya::leela {

Penalties::Penalties(const ModelSpec& model, const std::vector<L2LossSpec>& terms) {
  for (const auto& [path, leaf] : flatten_with_paths(Network::create(model, std::nullopt))) {
    leaf_of_path_.emplace(path.slashed(), leaf_of_path_.size());
  }
  for (const L2LossSpec& spec : terms) {
    Term term{spec.key, spec.weight, std::vector<int>(leaf_of_path_.size())};
    for (const ParameterUse& use : parameter_uses(model)) {
      if (spec.selector.selects(use.seen_as)) ++term.uses[leaf_of_path_.at(use.path)];
    }
    terms_.push_back(std::move(term));
  }
}

float Penalties::factor(const std::string& path) const {
  float sum = 0;
  for (const Term& term : terms_) {
    sum += term.weight * static_cast<float>(term.uses[leaf_of_path_.at(path)]);
  }
  return sum;
}

Penalties::Values Penalties::values(const std::vector<double>& squares) const {
  Values result;
  for (const Term& term : terms_) {
    const double value = std::inner_product(squares.begin(), squares.end(), term.uses.begin(), 0.0);
    result.terms[term.key] = value;
    result.total += term.weight * value;
  }
  return result;
}

}  // namespace tabiya::leela
