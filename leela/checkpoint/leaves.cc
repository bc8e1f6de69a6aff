#include "tabiya/leela/checkpoint/leaves.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/leela/config/sections.h"
#include "tabiya/leela/loader/run_stream.h"
#include "tabiya/leela/netfile/layers.h"
#include "tabiya/leela/util/listing.h"

namespace tabiya::leela {
namespace {

using Part = StateLeaf::Part;

std::string dotted(std::string path) {
  std::ranges::replace(path, '/', '.');
  return path + ".value";
}

/// Optax nests its state by the transformations that are chained.
std::string optimizer_prefix(const schema::TrainingConfig& training) {
  return std::string("jit_state.opt_state.") +
         (training.optimizer().has_freeze_selector() ? "0.inner_state." : "") +
         (training.max_grad_norm() > 0 ? "1." : "");
}

/// Returns what Optax calls a slot. One that it does not have keeps our name.
std::string role_of(const OptimizerSpec& optimizer, const std::string& slot) {
  if (slot == kLookaheadSlot) return "slow";
  if (std::holds_alternative<NAdam>(optimizer.rule) && slot == "first_moment") return "0.mu";
  if (std::holds_alternative<NAdam>(optimizer.rule) && slot == "second_moment") return "0.nu";
  if (std::holds_alternative<Sgd>(optimizer.rule) && slot == "first_moment") return "0.trace";
  return optimizer.kind() + "." + slot;
}

constexpr size_t kMaxListed = 12;

Tensor place_at(const Tensor& anchor) {
  const std::vector<uint8_t> name = anchor.to_vector<uint8_t>();
  const std::string state = anchor_state({name.begin(), name.end()});
  return Tensor::from_bytes(std::as_bytes(std::span(state)), {std::ssize(state)}, DType::kU8);
}

bool is_frozen_moment(const Config& config, const StateLeaf& leaf) {
  return leaf.part == Part::kSlot && config.training.optimizer.frozen.selects(leaf.parameter);
}

/// Returns what is wrong, if anything is.
std::string fill(const Config& config, StateLeaf& leaf, const Tensor& given) {
  leaf.is_stored = leaf.part != Part::kAverage || config.training.swa.has_value();
  if (!given.defined()) {
    if (leaf.part == Part::kAverage && !leaf.is_stored) return {};
    if (!is_frozen_moment(config, leaf)) return "is not in the checkpoint";
    leaf.value = contiguous(leaf.value);
  } else if (leaf.part == Part::kPlaceInData) {
    leaf.value = place_at(given);
  } else if (given.shape() != leaf.value.shape()) {
    return fmt::format("is {}, and the config needs {}", describe(given), describe(leaf.value));
  } else if (leaf.part == Part::kHeadCount && given.item<int64_t>() != leaf.value.item<int64_t>()) {
    return fmt::format("is {}, and the config has {}", given.item<int64_t>(),
                       leaf.value.item<int64_t>());
  } else {
    leaf.value = cast(given, leaf.value.dtype());
    if (!all_finite(leaf.value.to_vector<float>())) return "is not finite, so take an earlier step";
  }
  return {};
}

}  // namespace

std::vector<StateLeaf> leaves_of(const Checkpoint& checkpoint) {
  const schema::RootConfig config = stored_config(checkpoint.config_text);
  const schema::OptimizerConfig& optimizer = config.training().optimizer();
  const std::string prefix = optimizer_prefix(config.training());
  const TrainingState& state = checkpoint.state;

  std::vector<StateLeaf> leaves;
  const auto add_count = [&](const std::string& name, Part part, int64_t count) {
    leaves.push_back({name, part, "", Tensor::from<int64_t>({count}, {})});
  };
  const auto add_tree = [&](const std::string& name, Part part, const NamedTensors& tree,
                            const std::string& slot = "", const std::string& role = "") {
    for (const auto& [path, parameter] : state.parameters) {
      const auto found = tree.find(path);
      const bool is_stored = found != tree.end();
      const Tensor absent =
          part == Part::kAverage ? parameter : broadcast_to(Tensor::zeros({}), parameter.shape());
      leaves.push_back({name + dotted(path), part, path, is_stored ? found->second : absent,
                        is_stored, slot, role});
    }
  };
  add_count("jit_state.step", Part::kStep, state.step);
  add_count("num_heads", Part::kHeadCount, config.model().encoder().heads());
  add_count(prefix + (optimizer.has_nadamw() ? "2.count" : "1.count"), Part::kScheduleCount,
            state.step - state.schedule_lag);
  add_tree("jit_state.model_state.", Part::kParameter, state.parameters);
  add_tree("jit_state.swa_state.", Part::kAverage, state.average);
  if (!optimizer.has_sgd()) {
    add_count(prefix + "0.count", Part::kOptimizerCount, state.step - state.optimizer_lag);
  }
  Diagnostics unused("");
  const OptimizerSpec spec = read_optimizer(optimizer, /*paths=*/std::nullopt, Field(unused));
  for (const std::string& slot : spec.slots()) {
    const std::string role = role_of(spec, slot);
    add_tree(prefix + role + ".", Part::kSlot,
             state.slots.contains(slot) ? state.slots.at(slot) : NamedTensors(), slot, role);
  }
  leaves.push_back({"jit_state.num_averages", Part::kAverageCount, "",
                    Tensor::from<double>({state.average_count}, {})});
  const std::string& place = checkpoint.source_state;
  leaves.push_back(
      {"last_chunk_source", Part::kPlaceInData, "",
       Tensor::from_bytes(std::as_bytes(std::span(place)), {std::ssize(place)}, DType::kU8)});
  std::ranges::sort(leaves, [](const StateLeaf& a, const StateLeaf& b) {
    return strverscmp(a.name.c_str(), b.name.c_str()) < 0;
  });
  return leaves;
}

void fill_from(const std::vector<StateLeaf>& leaves, Checkpoint& checkpoint) {
  TrainingState& state = checkpoint.state;
  state.parameters = state.average = {};
  state.slots.clear();
  state.step = std::ranges::find(leaves, Part::kStep, &StateLeaf::part)->value.item<int64_t>();
  state.optimizer_lag = 0;
  const bool has_average = std::ranges::any_of(
      leaves, [](const StateLeaf& leaf) { return leaf.part == Part::kAverage && leaf.is_stored; });
  for (const StateLeaf& leaf : leaves) {
    switch (leaf.part) {
      case Part::kParameter:
        state.parameters[leaf.parameter] = leaf.value;
        break;
      case Part::kAverage:
        if (has_average) state.average[leaf.parameter] = leaf.value;
        break;
      case Part::kSlot:
        if (leaf.is_stored) state.slots[leaf.slot][leaf.parameter] = leaf.value;
        break;
      case Part::kAverageCount:
        state.average_count = leaf.value.item<double>();
        break;
      case Part::kOptimizerCount:
        state.optimizer_lag = state.step - leaf.value.item<int64_t>();
        break;
      case Part::kScheduleCount:
        state.schedule_lag = state.step - leaf.value.item<int64_t>();
        break;
      case Part::kPlaceInData: {
        const std::vector<uint8_t> bytes = leaf.value.to_vector<uint8_t>();
        checkpoint.source_state.assign(bytes.begin(), bytes.end());
        break;
      }
      case Part::kStep:
      case Part::kHeadCount:
        break;
    }
  }
}

void take_orbax_leaves(const Config& config, NamedTensors leaves, Checkpoint& checkpoint) {
  std::vector<StateLeaf> ours = leaves_of(checkpoint);
  std::vector<std::string> problems;
  for (StateLeaf& leaf : ours) {
    const std::string problem = fill(config, leaf, leaves[leaf.name]);
    if (!problem.empty()) problems.push_back(leaf.name + ": " + problem);
    leaves.erase(leaf.name);
  }
  for (const auto& [name, value] : leaves)
    problems.push_back(name + ": the config has no such leaf");
  if (!problems.empty()) {
    throw Error(
        fmt::format("{}: does not fit the Orbax checkpoint, in {} leaves:\n    {}", config.source,
                    problems.size(), first_of(problems, kMaxListed, "\n    ")),
        "use the config that the run was trained with, and change it afterwards");
  }
  fill_from(ours, checkpoint);
  checkpoint.ends_epoch = true;  // lczero-training saves at no other time.
}

}  // namespace tabiya::leela
