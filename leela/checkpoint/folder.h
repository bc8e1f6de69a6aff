#pragma once

// What a run's folder holds. Every failure is an Error.

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace tabiya::leela {

struct FolderSurvey {
  std::vector<int64_t> steps;  ///< The steps of our checkpoints, damaged or not, ascending.
  std::string other_program;   ///< "Orbax" or "TensorFlow", if its checkpoints are there.
  std::string obstacle;        ///< An entry that has a step's name and is not a checkpoint.
};
/// A folder that does not exist is empty. A live run may save and prune meanwhile.
FolderSurvey survey_folder(const std::filesystem::path& folder);
/// Returns the step of the folder's latest checkpoint, or 0 if it has none.
int64_t latest_step_in(const std::filesystem::path& folder);

/// Whether a checkpoint that was listed has been removed since.
bool has_vanished(const std::filesystem::path& step_folder);

/// Throws the Error that tells how to import, if the survey found another program's checkpoints.
void refuse_other_program(const std::filesystem::path& folder, const FolderSurvey& survey);

/// These return the file that holds an epoch's net until it is uploaded, and the steps of all such
/// nets in ascending order.
std::filesystem::path upload_file(const std::filesystem::path& folder, int64_t step);
std::vector<int64_t> pending_uploads(const std::filesystem::path& folder);

}  // namespace tabiya::leela
