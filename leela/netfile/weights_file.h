#pragma once

// A weights file is a net (.pb.gz, .pb) or a .safetensors of the model's parameters, by the ending
// of its name. Any other ending is an Error.

#include <filesystem>

#include "tabiya/leela/netfile/net_file.h"

namespace tabiya::leela {

void save_weights(const std::filesystem::path& path, const Net& net);

/// Finite f32 parameters for `model`; an Error lists what differs if the file holds another model.
/// The step of a .safetensors is 0.
LoadedNet load_weights(const std::filesystem::path& path, const ModelSpec& model);

}  // namespace tabiya::leela
