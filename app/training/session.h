#pragma once

#include "tabiya/app/daemon/monitor.h"
#include "tabiya/app/training/profiling.h"
#include "tabiya/app/training/run_command.h"
#include "tabiya/leela/recipes/fine_tuning.h"
#include "tabiya/leela/recipes/preset_folder.h"

namespace tabiya::app {

/// A command that trains until a goal or a signal. It ties the data, the run and the terminal
/// together.
struct TrainingCommand : RunCommand {
  ProfileFlags profile{*this};
  Monitor monitor;  ///< It keeps the status for a dashboard.

  struct Result {
    Report report;
    int64_t step = 0;
    bool stopped = false;                ///< The run stopped before reaching the goal.
    std::string net;                     ///< The first file of this call's last export, if any.
    std::optional<int64_t> better_step;  ///< An earlier step that did better in validation.
  };

  struct Hooks {
    /// Called once the data is found and the run is locked and loaded.
    std::function<void()> on_start;
    leela::FineTuning* fine_tuning = nullptr;
    std::function<void()> after_step;
    bool lists_files = true;  ///< Whether the text names the last checkpoint and its nets.
  };

  Result train(const leela::Config& config, leela::RunOptions options, const leela::Goal& goal,
               const Hooks& hooks);

  /// Adds the flags and the job to a request.
  void complete(leela::PresetRequest& request) const;
  /// Completes a request, and locks and checks its folder.
  leela::PresetFolder open_preset(leela::PresetRequest& request);
  /// Writes the preset's config unless it is there, and trains to its schedule's end. If the run is
  /// refused, the `new_games` that the command has written for it are removed again.
  Report train_preset(leela::PresetRequest request, const std::vector<std::string>& new_games = {});

 private:
  Report run_preset(leela::PresetRequest& request);
};

}  // namespace tabiya::app
