#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "tabiya/app/training/held_out.h"

namespace tabiya::app {

/// Keeps, in one file, the weights with the least policy loss on held-out games. The file is all
/// that it remembers, so a run that resumes measures it again.
class BestNet {
 public:
  /// The config has initial weights, and `held_out` has held-out games.
  BestNet(std::filesystem::path file, const leela::Config& config, const HeldOut& held_out,
          const leela::Run& run);

  /// `scores` are those of the run's present weights.
  void offer(const leela::Run& run, const leela::Scores& scores);

  /// Adds the move match of the initial and the best weights. False if there is no best net.
  bool add_to(Report& report) const;
  int64_t step() const { return best_step_; }

 private:
  std::filesystem::path file_;
  std::string key_;  ///< Of the policy's loss. Empty if there is none.
  std::optional<leela::Scores> initial_;
  std::optional<leela::Scores> best_;
  int64_t best_step_ = 0;
  bool has_only_initial_;       ///< No trained weights have been measured.
  bool is_unmeasured_ = false;  ///< A stop came before the file had its scores.
};

}  // namespace tabiya::app
