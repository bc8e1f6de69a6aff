#pragma once

#include <cstdint>
#include <string>

#include "tabiya/leela/train/listener.h"

namespace tabiya::leela {

/// What a run asks of the job's other ranks. This base class stands for a single process, so it
/// does nothing.
class Ranks {
 public:
  static Ranks& single() {
    static Ranks none;
    return none;
  }
  virtual ~Ranks() = default;

  /// The number of ranks, this one included.
  virtual int size() const { return 1; }

  /// Gives the others the state to train from, and returns what sums over all ranks. The result
  /// lasts as long as this object does.
  virtual distributed::AllReduce* begin(const TrainingState& /*state*/, Device /*device*/) {
    return nullptr;
  }
  /// Starts their step on the last batch. Nothing else may be asked of them until end_step(), which
  /// comes after this rank's update.
  virtual RankSlice begin_step(bool /*with_accuracies*/) { return {}; }
  virtual void end_step() {}
  /// From the next step on they follow the learning rates of this config.
  virtual void reschedule(const std::string& /*config_text*/) {}
  /// Ranks on different processors may round differently. If they have, they get this state again,
  /// with a warning.
  virtual void keep_alike(const TrainingState& /*state*/, RunListener& /*listener*/) {}

  /// Returns the others' total of the games that the named pool has counted since its anchor.
  virtual int64_t count_games(const std::string& /*pool*/) { return 0; }
  /// Returns that total as of the last count or batch, without communicating.
  virtual int64_t known_games() const { return 0; }
  /// Resets the others' counts, and returns their previous total.
  virtual int64_t reset_games() { return 0; }
  virtual double count_positions() { return 0; }
};

}  // namespace tabiya::leela
