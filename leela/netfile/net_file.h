#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tabiya/engine/tree/tree.h"
#include "tabiya/leela/config/model_spec.h"

namespace tabiya::leela {

/// What the TensorFlow trainer notes in a net's header.
struct NetFigures {
  struct Test {
    double mse_loss = 0;
    double policy_loss = 0;
    double policy_accuracy = 0;  ///< In percent.
  };
  float rate = 0;
  std::optional<Test> test;  ///< The last one.
};

/// A model as lc0's net file holds it, with parameters in the model's paths and layouts.
struct Net {
  ModelSpec model;
  NamedTensors parameters;
  int64_t step = 0;
  /// Of the lc0 that may play it. Absent: the first that knows such a model.
  std::optional<std::array<uint32_t, 3>> min_version;
  std::string license;
  std::optional<NetFigures> figures;  ///< They are written, and not read.
};

/// Something about a model that the net format or lc0 cannot follow.
struct NetProblem {
  /// The format cannot express the model at all. Otherwise a net can be written, with a warning.
  bool blocks_export = false;
  std::string
      field;  ///< Within the config's model, as in "encoder.d_model" or "policy_head[1].name".
  std::string cause;
  std::string fix;
};
std::vector<NetProblem> net_problems(const ModelSpec& model);
bool fits_net_format(const ModelSpec& model);

/// The uncompressed message. Throws an Error if the model does not fit the format, or a weight is
/// not finite.
std::string encode_net(const Net& net);
/// The same as text weights, which only a plain ResNet fits.
std::string encode_text_net(const Net& net);
/// Text if the name ends in ".txt" or ".txt.gz", and gzipped if it ends in ".gz".
void save_net(const std::filesystem::path& path, const Net& net);

struct LoadedNet {
  Net net;
  std::vector<std::string> warnings;
  /// As stored. A net that is written again has its own, unless it is given these.
  std::array<uint32_t, 3> min_version{};
  std::string license;
};
/// A message or text, gzipped or not. Anything but a whole net of a known model is an Error with
/// the reason.
LoadedNet load_net(const std::filesystem::path& path);

}  // namespace tabiya::leela
