#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "tabiya/engine/tree/tree.h"

namespace tabiya::leela {

/// All that one step hands to the next. It is a snapshot: cheap to take, and unchanged by later
/// steps, which copy what it still holds. Its tensors may be on any device.
///
/// Its tensors are in named parts, each keyed by the parameters' paths: the parameters, their
/// average, and each of the optimizer's slots. Checkpoints, ranks and migration walk those parts,
/// and know no optimizer.
struct TrainingState {
  static constexpr const char* kParameters = "parameters";
  static constexpr const char* kAverage = "average";

  int64_t step = 0;           ///< Finished updates.
  int64_t step_in_epoch = 0;  ///< The updates since the last epoch ended.
  NamedTensors parameters;
  /// The optimizer's state, by slot. What is missing starts afresh.
  std::map<std::string, NamedTensors> slots;
  NamedTensors average;          ///< The SWA copy. If it is empty, it starts as the parameters.
  double average_count = 0;      ///< The weight that the SWA copy carries.
  double loss_scale = 0;         ///< LossScale's factor, or 0 if no step has been taken in f16.
  int64_t loss_scale_steps = 0;  ///< LossScale's good steps.
  /// How far the optimizer's count and the schedule's are behind `step`, after a migration.
  int64_t optimizer_lag = 0;
  int64_t schedule_lag = 0;

  /// Visits the name and the tensors of each part, which makes this a tree.
  static void children(auto& self, auto&& visit) {
    visit(kParameters, self.parameters);
    visit(kAverage, self.average);
    for (auto& [name, tensors] : self.slots) visit(name, tensors);
  }

  /// Calls `visit` with all of the numbers, which are of 64 bits.
  static void counters(auto& self, auto&& visit) {
    visit(self.step, self.step_in_epoch, self.average_count, self.loss_scale, self.loss_scale_steps,
          self.optimizer_lag, self.schedule_lag);
  }

  /// Returns the part with this name. A slot that is not there is added.
  NamedTensors& part(const std::string& name) {
    return name == kParameters ? parameters : name == kAverage ? average : slots[name];
  }
};

}  // namespace tabiya::leela
