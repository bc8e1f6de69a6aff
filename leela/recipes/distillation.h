#pragma once

// A preset that learns from a teacher: the games that the teacher plays for it, and how close the
// student has come.

#include <optional>

#include "tabiya/leela/play/match_score.h"
#include "tabiya/leela/recipes/preset_folder.h"
#include "tabiya/leela/tools/played_games.h"

namespace tabiya::leela {

/// Returns the order for the teacher's games in the request's folder of data. Their records hold
/// the teacher's outputs, so training on them does not need to run it again.
GameOrder teachers_games(const PresetRequest& request, const SelfPlaySettings& settings,
                         uint64_t seed);

struct StudentScores {
  /// How often the student's first move is the teacher's, on this many held-out positions. There
  /// are none if the run holds no games out.
  double agreement = 0;
  int64_t positions = 0;
  MatchScore match;  ///< The student's, where both play their policies' first moves.
};

/// Larger nets are judged on fewer positions and games, so that it takes minutes at most.
StudentScores judge_student(const Config& config, const std::string& student,
                            const std::string& teacher, Device device,
                            const std::atomic<bool>* stop);

}  // namespace tabiya::leela
