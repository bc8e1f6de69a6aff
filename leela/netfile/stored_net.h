#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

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
  /// From what message() gives. Errors call it `name`.
  StoredNet(std::string name, std::string_view message);
  StoredNet(StoredNet&&) noexcept;
  ~StoredNet();

  /// In protobuf's wire format.
  std::string message() const;

  /// The layers that hold values, in the file's order.
  std::vector<std::string> layers() const;
  std::vector<float> values(const std::string& layer) const;
  /// Every field that is not in a layer, as text, by its name from the top of the file.
  std::map<std::string, std::string> settings() const;

  /// A line for each layer that only one has or that differs in size, and for each setting that
  /// changes what the layers mean.
  std::vector<std::string> mismatches(const StoredNet& other) const;

  /// Makes each layer `own` times itself plus `factor` times the other's, in f32.
  void mix(float own, const StoredNet& other, float factor);
  /// Copies a part: a layer, a list or one of its items, or a group of fields.
  void graft(const StoredNet& donor, std::string_view field);

  struct Saving {
    bool only_wide_layers = false;  ///< Layers of 16 bits keep their encoding.
    bool truncates_bf16 = false;    ///< As lc0-weights does.
  };
  /// Gzipped if the name ends in ".gz". It raises min_version if lc0 needs that for an encoding.
  void save(const std::filesystem::path& path, std::string_view encoding, Saving how) const;

 private:
  std::string name_;
  std::unique_ptr<pblczero::Net> message_;
};

}  // namespace tabiya::leela
