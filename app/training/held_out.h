#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tabiya/app/cli/command.h"
#include "tabiya/leela/loader/loader.h"
#include "tabiya/leela/run/run.h"
#include "tabiya/leela/train/evaluator.h"

namespace tabiya::app {

/// Measures a run on the loader's outputs that have an alias, and logs the figures. Each is
/// measured on its first positions, the same ones every time. It changes nothing in the run.
class HeldOut {
 public:
  /// With no loader it measures nothing. Once `stop` is true, it gives up what it is doing.
  /// If it is thorough, it takes as many positions as it may, whatever they cost.
  HeldOut(const leela::Config& config, leela::Loader* loader, const std::atomic<bool>& stop,
          bool is_thorough);

  /// Unless that step has been measured. Returns the first output's scores.
  std::optional<leela::Scores> measure(const leela::Run& run);
  /// Measuring whenever it is keeps to a twentieth of the run's time.
  bool is_due() const;

  /// Whether the first output is that.
  bool has_held_out_games() const;
  /// Of other weights for the run's model, on the first output. Nothing after a stop.
  std::optional<leela::Scores> score(const leela::Run& run, const NamedTensors& parameters) const;

  /// A step at which the loss on held-out games was clearly less than at the last measurement.
  std::optional<int64_t> better_step() const;

  /// Adds each output's first and last figures.
  void add_to(Report& report) const;

 private:
  struct Figures {
    int64_t step = 0;
    leela::Scores scores;
  };
  struct Sample {
    std::string alias;
    std::string label;
    std::vector<leela::Batch> batches;
    std::vector<Figures> ends;  ///< The first, and the last if there is another.
  };

  std::optional<leela::Scores> score(const leela::Evaluator& evaluator, const Sample& sample) const;

  leela::LossSpec losses_;
  const std::atomic<bool>& stop_;
  std::vector<Sample> samples_;
  std::optional<Figures> least_;  ///< Of the first output.
  std::optional<int64_t> measured_step_;
  double due_at_ = 0;
};

}  // namespace tabiya::app
