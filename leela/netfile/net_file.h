#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tabiya/engine/tree/tree.h"
#include "tabiya/leela/netfile/net_problems.h"
#include "tabiya/leela/spec/human_level.h"
#include "tabiya/leela/spec/model_spec.h"

namespace tabiya::leela {

/// Major, minor and patch.
using Lc0Version = std::array<uint32_t, 3>;

/// The training metrics that the TensorFlow trainer records in a net's header.
struct NetFigures {
  struct Test {
    double mse_loss = 0;
    double policy_loss = 0;
    double policy_accuracy = 0;  ///< In percent.
  };
  float rate = 0;
  std::optional<Test> test;  ///< The results of the last test.
};

/// A model as lc0's net file holds it, with parameters in the model's paths and layouts.
struct Net {
  ModelSpec model;
  NamedTensors parameters;
  int64_t step = 0;
  /// The oldest lc0 that may play it. If absent, the first version that supports the model is used.
  std::optional<Lc0Version> min_version;
  std::string license;
  std::optional<NetFigures> figures;  ///< These are written on export, but never read back.
  /// The level at which the net errs as much as the player whom it imitates.
  std::optional<HumanLevel> human_level;
};

/// The version of the first lc0 that reads a net of this model.
Lc0Version min_lc0_version(const ModelSpec& model);
/// Formats a version as in "0.31" or "0.31.2".
std::string version_text(const Lc0Version& version);

/// A warning if a weight of the net, which is to be written to `file`, is past fp16's range.
std::optional<std::string> fp16_warning(const std::filesystem::path& file, const Net& net);
/// Returns warnings about anything that will keep lc0 from playing these weights as they were
/// trained, once they are in `file`.
std::vector<std::string> net_warnings(const std::filesystem::path& file, const Net& net);

/// Returns the uncompressed protobuf message. Throws an Error if the model does not fit the format,
/// or a weight is not finite.
std::string encode_net(const Net& net);
/// Encodes the net as text weights, which can hold only a plain ResNet.
std::string encode_text_net(const Net& net);
/// Writes text weights if the name ends in ".txt" or ".txt.gz". Gzips the file if it ends in ".gz".
void save_net(const std::filesystem::path& path, const Net& net);

struct LoadedNet {
  Net net;
  std::vector<std::string> warnings;
  /// These two are as stored in the file. Saving the net again keeps them only if they are copied
  /// into `net`.
  Lc0Version min_version{};
  std::string license;
};
/// Reads a protobuf net or text weights, gzipped or not. Throws an Error with the reason unless the
/// file is a complete net of a known model.
LoadedNet load_net(const std::filesystem::path& path);
/// Reads a net's input format, without decoding its layers.
uint32_t input_format_of_net(const std::filesystem::path& path);

}  // namespace tabiya::leela
