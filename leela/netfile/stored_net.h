#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tabiya/leela/netfile/net_file.h"

namespace pblczero {
class Net;
}

namespace tabiya::leela {

/// A net of any architecture, field by field as its file has it. Fields are named from `weights`
/// on, as in "encoder[3].mha.q_w". Failures are Errors.
class StoredNet {
 public:
  static constexpr std::array<std::string_view, 4> kEncodings = {"LINEAR16", "FLOAT16", "BFLOAT16",
                                                                 "FLOAT32"};

  explicit StoredNet(const std::filesystem::path& path);
  /// Parses the bytes that message() returns. Error messages call the net `name`.
  StoredNet(std::string name, std::string_view message);
  StoredNet(StoredNet&&) noexcept;
  ~StoredNet();

  /// Returns the net in protobuf's wire format.
  std::string message() const;

  /// The layers that hold values, in the file's order.
  std::vector<std::string> layers() const;
  std::vector<float> values(const std::string& layer) const;
  /// Every field that is not in a layer, as text, by its name from the top of the file.
  std::map<std::string, std::string> settings() const;

  /// Returns a line for each layer that only one of the nets has or that differs in size, and for
  /// each setting that changes what the layers mean.
  std::vector<std::string> mismatches(const StoredNet& other) const;

  /// Makes each layer `own` times itself plus `factor` times the other's, in f32.
  void mix(float own, const StoredNet& other, float factor);
  /// Copies a part: a layer, a list or one of its items, or a group of fields.
  void graft(const StoredNet& donor, std::string_view field);

  /// Returns the model that the layers form, or nothing if it is not one that we know.
  std::optional<ModelSpec> model() const;

  struct Saving {
    bool only_wide_layers = false;  ///< Layers of 16 bits keep their encoding.
  };
  struct Saved {
    Lc0Version min_version{};
    std::optional<std::string> warning;
  };
  /// The file is gzipped if the name ends in ".gz". min_version is set to what the encodings
  /// require.
  Saved save(const std::filesystem::path& path, std::string_view encoding, Saving how) const;

 private:
  std::string name_;
  std::unique_ptr<pblczero::Net> message_;
};

/// Checks a net that was made by grafting parts onto `base`, since lc0 does not. It throws an Error
/// if the parts do not fit one another, or if a backend would now misplay the net and that is not
/// allowed. It returns the warnings.
std::vector<std::string> check_graft(const StoredNet& base, const StoredNet& grafted,
                                     bool allows_unplayable);

struct LayerStatistics {
  std::string layer;
  int64_t values = 0;
  double mean = 0;
  double rms = 0;
  double largest = 0;  ///< The largest absolute value.
};

/// Describes the net's layers, or with `other` their differences from its layers of the same size.
std::vector<LayerStatistics> layer_statistics(const StoredNet& net, const StoredNet* other);

}  // namespace tabiya::leela
