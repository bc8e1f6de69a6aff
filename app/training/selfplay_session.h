#pragma once

// What `train` does with --selfplay or --teacher.

#include "tabiya/app/play/selfplay_flags.h"
#include "tabiya/app/training/session.h"

namespace tabiya::app {

/// Runs the loop in the request's folder, for its time, or up to that many rounds.
Report train_by_selfplay(TrainingCommand& command, leela::PresetRequest request,
                         const SelfPlayFlags& flags, std::optional<int64_t> rounds,
                         bool keeps_games);

/// Lets the teacher play the request's games, unless its run has begun, and then trains on them.
Report train_on_teachers_games(TrainingCommand& command, leela::PresetRequest request,
                               const SelfPlayFlags& flags);

/// Measures and reports how close the student has come to its teacher.
Report student_report(const RunCommand& command, const leela::Config& config,
                      const std::string& student, const std::string& teacher);

}  // namespace tabiya::app
