#include "tabiya/leela/run/ranks/fingerprint.h"

#include <fmt/core.h>
#include <xxhash.h>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/checkpoint/folder.h"
#include "tabiya/leela/checkpoint/manifest.h"
#include "tabiya/leela/util/checksum.h"

namespace tabiya::leela {
namespace {

/// Returns an empty string if there is none. What is wrong with a folder is for rank 0's run to
/// say.
std::string latest_checkpoint(const std::filesystem::path& folder) {
  try {
    const std::vector<int64_t> steps = survey_folder(folder).steps;
    if (steps.empty()) return "";
    return fmt::format(
        "step {} with the weights {}", steps.back(),
        Manifest::read(folder / std::to_string(steps.back())).files.at("parameters").checksum);
  } catch (const std::exception&) {
    return "";
  }
}

}  // namespace

Fingerprint fingerprint_of(const Config& config) {
  const TrainingSpec& training = config.training;
  Fingerprint fingerprint = {
      {"the latest checkpoint", latest_checkpoint(training.checkpoint_path)},
      {"the file of training.initial_weights", checksum_of_file(training.initial_weights)}};
  if (training.teacher)
    fingerprint["the file of training.teacher.net"] = checksum_of_file(training.teacher->net);
  std::erase_if(fingerprint, [](const auto& entry) { return entry.second.empty(); });
  return fingerprint;
}

std::string checksum_of_file(const std::string& file) {
  try {
    return file_checksum(file);
  } catch (const Error&) {
    return "";
  }
}

std::string checksum_of(const NamedTensors& weights) {
  uint64_t hash = 0;
  for (const auto& [path, tensor] : weights) {
    const std::vector<float> values = tensor.to_vector<float>();
    hash = XXH3_64bits_withSeed(values.data(), values.size() * sizeof(float), hash);
  }
  return fmt::format("{:016x}", hash);
}

}  // namespace tabiya::leela
