#pragma once

// Listeners that tell stderr what a run does.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tabiya/app/cli/command.h"

namespace tabiya::app {

/// Also logs a run's saves.
class SaveLog : public LogListener {
 public:
  void checkpoint(int64_t step, const std::filesystem::path& folder) override;
  void exported(int64_t step, const std::filesystem::path& file) override;
};

/// Also shows the loss, speed and time left. It calls request_stop() if the output loses its
/// reader.
class Progress : public SaveLog {
 public:
  /// Where training ends. One of the two is present.
  struct End {
    std::optional<int64_t> step;
    std::optional<double> seconds;
  };

  leela::RunListener* monitor = nullptr;  ///< It gets the steps and the metrics too.
  std::function<void()> after_step;       ///< Called last, for each step that was not skipped.

  /// Call it just before training.
  void start(const End& end);
  void move_end(int64_t step) { end_.step = step; }
  /// Prints the last metrics on a permanent line.
  void finish();

  void step(const leela::StepEvent& event) override;
  void measured(const std::string& metric, int64_t step, const leela::Scalars& values) override {
    if (monitor != nullptr) monitor->measured(metric, step, values);
  }
  void checkpoint(int64_t step, const std::filesystem::path& folder) override;
  void exported(int64_t step, const std::filesystem::path& file) override;

  /// It includes data waits and saves, but not the first step, whose memory is cold.
  double positions_per_second() const;
  /// The loss of the last batch that was not skipped.
  std::optional<double> last_loss() const { return last_loss_; }
  const std::string& last_checkpoint() const { return last_checkpoint_; }
  const std::vector<std::string>& last_exports() const { return last_exports_; }

 private:
  /// Sums over some steps.
  struct Tally {
    int64_t steps = 0;
    int64_t positions = 0;
    double loss = 0;
    double seconds = 0;
    double data_wait_seconds = 0;
  };

  void show();
  /// Formats the metrics of `recent_`.
  std::string line() const;

  End end_;
  Tally first_;
  Tally total_;
  Tally recent_;  ///< The steps since the last line.
  double last_step_time_ = 0;
  int64_t step_ = 0;
  float rate_ = 0;
  bool warned_of_waiting_ = false;
  ProgressLine line_;

  std::optional<double> last_loss_;
  std::string last_checkpoint_;
  int64_t export_step_ = -1;
  std::vector<std::string> last_exports_;
};

}  // namespace tabiya::app
