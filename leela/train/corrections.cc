#include "tabiya/leela/train/corrections.h"

#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/transfer.h"

namespace tabiya::leela {
namespace {

constexpr int64_t kLookaheadPeriod = 6;
constexpr double kSlowShare = 0.5;

/// Returns the leaves in the order of flatten_with_paths().
std::vector<Tensor*> leaves_of(Network* network) {
  std::vector<Tensor*> leaves;
  if (network != nullptr) for_each_leaf(*network, [&](Tensor& leaf) { leaves.push_back(&leaf); });
  return leaves;
}

}  // namespace

bool needs_gate_clamp(const Network& network, const Selector& frozen) {
  const auto* early = std::get_if<EarlyTransformer>(&network.body);
  return early != nullptr && early->gating && !frozen.selects("embedding/mult_gate/gate");
}

void clamp_gate(Network& network, const Averaging& averaging, const Tensor& skipped) {
  Tensor& gate = std::get<EarlyTransformer>(network.body).gating->factor;
  const Tensor rise = where(skipped, 0, maximum(-gate, 0));
  gate = gate + rise;
  const auto [average, share] = averaging;
  if (average == nullptr) return;
  Tensor& averaged = std::get<EarlyTransformer>(average->body).gating->factor;
  averaged = averaged + share * rise;
}

Lookahead::Lookahead(const Network& network, const Selector& frozen, const NamedTensors& saved) {
  const std::set<std::string> statistics = network.statistics();
  for (const auto& [path, weight] : named_leaves(network)) {
    if (statistics.contains(path) || frozen.selects(path)) continue;
    slow_[path] = saved.contains(path) ? to_device(saved.at(path), weight.device()) : weight;
  }
}

void Lookahead::after_update(int64_t updates, Network& network, const Averaging& averaging,
                             const Tensor& skipped) {
  if (updates % kLookaheadPeriod != 0) return;
  const std::vector<Tensor*> weights = leaves_of(&network);
  const std::vector<Tensor*> averages = leaves_of(averaging.average);
  size_t index = 0;
  for (const auto& [path, fast] : flatten_with_paths(network)) {
    const size_t leaf = index++;
    const auto found = slow_.find(path.slashed());
    if (found == slow_.end()) continue;
    Tensor& slow = found->second;
    slow = where(skipped, slow, slow + kSlowShare * (fast - slow));
    *weights[leaf] = where(skipped, fast, slow);
    if (!averages.empty())
      *averages[leaf] = *averages[leaf] + averaging.share * (*weights[leaf] - fast);
  }
}

}  // namespace tabiya::leela
