#pragma once

// What the readers of each kind of net share. Internal.

#include <string>
#include <string_view>

#include "proto/net.pb.h"
#include "tabiya/leela/netfile/net_file.h"

namespace tabiya::leela {

/// This is far above any real net. It bounds the work done before sizes are checked.
inline constexpr int kMaxBlocks = 4096;

[[noreturn]] void refuse_damaged(const std::string& name, const std::string& cause);
[[noreturn]] void refuse_kind(const std::string& name, const std::string& cause);

/// Throws an Error if a serialized net has more blocks or fields than any real one.
void check_field_counts(std::string_view message, const std::string& name);

/// Infers a model's sizes from the lengths of its layers.
class Measure {
 public:
  Measure(const pblczero::Weights& weights, const std::string& name)
      : weights_(weights), name_(name) {}

  /// Returns the layer's length divided by `multiple`.
  int64_t operator()(const std::string& field, int64_t multiple = 1) const;
  /// Infers the sizes of the encoder blocks in `field`, except those of smolgen.
  EncoderSpec encoder(
      const std::string& field,
      const google::protobuf::RepeatedPtrField<pblczero::Weights::EncoderLayer>& blocks,
      int64_t heads) const;

 private:
  const pblczero::Weights& weights_;
  const std::string& name_;
};

// These are defined in net_import.cc.

/// Restates the headers of older nets in today's terms, as lc0 does.
void upgrade_header(pblczero::Net& message);
/// Whether the version is Fat Fritz's mark, which every lc0 accepts.
bool is_fat_fritz(const pblczero::EngineVersion& version);
/// The work of load_net(), once the file is parsed.
LoadedNet import_net(pblczero::Net message, const std::string& name);

// These are defined in older_nets.cc.

/// Reads a tower. It rewrites the file's blocks, those of the heads too, so that each has a
/// complete batch norm and no bias but computes the same function.
void read_body(const pblczero::NetworkFormat& format, pblczero::Weights& weights,
               const std::string& name, TowerSpec& tower, std::vector<std::string>& warnings);
void read_single_heads(const pblczero::NetworkFormat& format, const pblczero::Weights& weights,
                       const std::string& name, ModelSpec& model);

/// The texts of a model's or a net's settings, by field.
using Settings = std::map<std::string, std::string>;
/// Returns a line for each field in which the two differ. It is defined in weights_file.cc.
std::vector<std::string> differing_settings(Settings first, const std::string& first_holder,
                                            Settings second, const std::string& second_holder);

// These are defined in text_weights.cc.

/// Returns the Weights field for each line of a text file.
std::vector<std::string> text_fields(int version, int64_t blocks);
bool is_text_weights(std::string_view bytes);
pblczero::Net parse_text_weights(std::string_view text, const std::string& name);

}  // namespace tabiya::leela
