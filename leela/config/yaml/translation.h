#pragma once

// A YAML config becomes a RootConfig, which is then read like any other. Internal to leela/config.

#include <fmt/core.h>

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proto/yaml_config.pb.h"
#include "tabiya/leela/config/sections.h"
#include "tabiya/leela/util/messages.h"

namespace tabiya::leela {

/// Fills `root`, with the YAML's keys as the origins of its fields in `diagnostics`. It throws an
/// Error for what is wrong in the YAML's own terms. Returns the overrides that are left for `root`.
ConfigOverrides translate_yaml(std::string_view text, const std::string& source,
                               const ConfigOverrides& overrides, schema::RootConfig& root,
                               Diagnostics& diagnostics);

/// A key that the schema lacks.
struct UnknownKey {
  Field block;
  const google::protobuf::Descriptor* block_type;
  std::string name;
  std::string place;
  std::optional<std::string> value;  ///< It is absent for a list or a block, and "" for null.
};

/// Reads a file's text into `root`, and records each key's place or what is wrong.
std::vector<UnknownKey> parse_yaml_text(std::string_view text, google::protobuf::Message& root,
                                        Diagnostics& diagnostics);

/// Warns of each key that asks for nothing, and refuses the others. It throws an Error at once for
/// a config of maia-individual.
void check_unknown_keys(const std::vector<UnknownKey>& keys, const schema::YamlConfig& yaml,
                        const std::string& source);

/// What the translation of each section works with. Keys are paths in the YAML.
class Translation {
 public:
  using Keys = std::initializer_list<const char*>;

  Translation(const schema::YamlConfig& yaml, Field keys, schema::RootConfig& root, Field fields)
      : yaml_(yaml), keys_(std::move(keys)), root_(root), fields_(std::move(fields)) {}

  const schema::YamlConfig& yaml() const { return yaml_; }
  Field key(std::string_view path) const { return keys_ / path; }

  // These take a path in the RootConfig, and let messages about it name the key `from`.

  /// Sets a string, number, flag or enum.
  template <class T>
  void put(const std::string& path, const T& value, std::string_view from) const {
    const auto [owner, field] = locate(path, from);
    if constexpr (std::convertible_to<T, std::string>) {
      set_string(*owner, field, value);
    } else {
      set_number(*owner, field, static_cast<double>(value));
    }
  }
  /// Adds an empty block, for the caller to fill.
  template <class Message>
  Message& add(const std::string& path, std::string_view from) const {
    locate(path, from);
    return dynamic_cast<Message&>(mutable_message_at(root_, path));
  }

  bool has(std::string_view path) const;
  /// Reports an error for each of these keys that is absent.
  void require(Keys keys) const;
  /// Warns that each of these keys is unused, if it is present.
  void leave_unused(Keys keys, const std::string& unless) const;
  /// Returns the index of `value` in `choices`. Any other value is an error, and gives 0.
  size_t choice(std::string_view path, const std::string& value,
                const std::vector<std::string>& choices) const;

 private:
  /// Records the field's origin, and creates the blocks that lead to it.
  std::pair<google::protobuf::Message*, const google::protobuf::FieldDescriptor*> locate(
      const std::string& path, std::string_view from) const;

  const schema::YamlConfig& yaml_;
  Field keys_;
  schema::RootConfig& root_;
  Field fields_;
};

void translate_dataset(const Translation& to);
void translate_model(const Translation& to);
/// `source` is the config's file, after which a run without a name or a path is named.
void translate_training(const Translation& to, const std::string& source);

}  // namespace tabiya::leela
