#pragma once

// A weights file is a net (.pb.gz, .pb, or text as .txt.gz or .txt) or a .safetensors of the
// model's parameters, by the ending of its name. Any other ending is an Error when writing, and a
// net when reading.

#include <filesystem>
#include <string>
#include <vector>

#include "tabiya/leela/netfile/net_file.h"

namespace tabiya::leela {

void require_weights_name(const std::filesystem::path& path);
void save_weights(const std::filesystem::path& path, const Net& net);

/// Finite f32 parameters for `model`; an Error lists what differs if the file holds another model.
/// The step of a .safetensors is 0.
LoadedNet load_weights(const std::filesystem::path& path, const ModelSpec& model);

/// A line for each setting, but compute_dtype, in which a config's model differs from the one in
/// `holder`, such as "the net".
std::vector<std::string> model_differences(const ModelSpec& expected, const ModelSpec& found,
                                           const std::string& holder);

/// Gives a ResNet what the model has and a net need not store: gammas of 1, and renorm's averages.
void complete_for(const ModelSpec& model, Net& net);

}  // namespace tabiya::leela
