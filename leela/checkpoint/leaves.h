#pragma once

// A checkpoint as lczero-training lists it: a value for each dotted name.

#include <cstdint>
#include <string>
#include <vector>

#include "tabiya/leela/checkpoint/checkpoint.h"
#include "tabiya/leela/config/config.h"

namespace tabiya::leela {

struct StateLeaf {
  enum class Part : uint8_t {
    kParameter,
    kAverage,
    kSlot,  ///< One of the optimizer's tensors.
    kStep,
    kAverageCount,
    kOptimizerCount,
    kScheduleCount,
    kHeadCount,
    kPlaceInData,
  };

  std::string name;
  Part part = Part::kParameter;
  std::string parameter;  ///< Its slashed path, if the leaf belongs to one.
  /// A moment that the checkpoint lacks is 0, and a missing average is the parameter. The loader
  /// state is the bytes of BatchSource::state().
  Tensor value;
  bool is_stored = true;
  std::string slot;  ///< For kSlot: its name in the state,
  std::string role;  ///< and in Optax. Two optimizers share a slot only if the role is the same.
};

/// Sorted by name, with numbers as numbers. The optimizer's names follow the checkpoint's own
/// config.
std::vector<StateLeaf> leaves_of(const Checkpoint& checkpoint);

/// Sets the checkpoint's state from these leaves.
void fill_from(const std::vector<StateLeaf>& leaves, Checkpoint& checkpoint);

/// Gives the config's fresh checkpoint the state of lczero-training's, whose leaves have the names
/// of leaves_of(). Throws one Error that lists the leaves that do not fit the config.
void take_orbax_leaves(const Config& config, NamedTensors leaves, Checkpoint& checkpoint);

}  // namespace tabiya::leela
