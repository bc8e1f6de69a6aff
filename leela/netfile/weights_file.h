#pragma once

// A weights file is a net (.pb.gz, .pb, or text as .txt.gz or .txt) or a .safetensors of the
// model's parameters, by the ending of its name. Any other ending is an Error when writing, and a
// net when reading.

#include <filesystem>
#include <string>
#include <vector>

#include "tabiya/leela/netfile/net_file.h"

namespace tabiya::leela {

enum class WeightsKind : uint8_t {
  kGzippedNet,  ///< A name with no known ending is taken for this too.
  kNet,
  kText,
  kSafetensors,
};
WeightsKind weights_kind(const std::filesystem::path& path);
inline bool is_safetensors(const std::filesystem::path& path) {
  return weights_kind(path) == WeightsKind::kSafetensors;
}
/// Whether the file is lc0's protobuf message, gzipped or not.
inline bool names_a_message(const std::filesystem::path& path) {
  return !is_safetensors(path) && weights_kind(path) != WeightsKind::kText;
}

void require_weights_name(const std::filesystem::path& path);
void save_weights(const std::filesystem::path& path, const Net& net);

/// Loads finite f32 parameters for `model`; an Error lists what differs if the file holds another
/// model. The step of a .safetensors is 0. The result's model is `model`, with a signed gate if the
/// net needs one to evaluate as in lc0.
LoadedNet load_weights(const std::filesystem::path& path, const ModelSpec& model);

/// The warnings for training `model` from the weights that were loaded from the file `name`.
std::vector<std::string> training_warnings(const LoadedNet& loaded, const ModelSpec& model,
                                           const std::string& name);

/// Returns a line for each setting, except compute_dtype, in which a config's model differs from
/// the one in `holder`, such as "the net".
std::vector<std::string> model_differences(const ModelSpec& expected, const ModelSpec& found,
                                           const std::string& holder);

/// Adds to a net what the model has but a file may omit: a ResNet's gammas of 1, renorm's averages,
/// and a signed gate that has no negative entry.
void complete_for(const ModelSpec& model, Net& net);

}  // namespace tabiya::leela
