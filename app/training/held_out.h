#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tabiya/app/cli/command.h"
#include "tabiya/leela/loader/loader.h"
#include "tabiya/leela/run/run.h"

namespace tabiya::app {

/// Measures a run on the loader's outputs that have an alias, and logs the figures. Each is
/// measured on its first positions, the same ones every time. It changes nothing in the run.
class HeldOut {
 public:
  /// With no loader it measures nothing. Once `stop` is true, it gives up what it is doing.
  HeldOut(const leela::Config& config, leela::Loader* loader, const std::atomic<bool>& stop);

  /// Unless that step has been measured.
  void measure(const leela::Run& run);
  /// Keeps to a twentieth of the run's time.
  void measure_if_due(const leela::Run& run);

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

  leela::LossSpec losses_;
  const std::atomic<bool>& stop_;
  std::vector<Sample> samples_;
  std::optional<int64_t> measured_step_;
  double due_at_ = 0;
};

}  // namespace tabiya::app
