// A message takes far more memory than its two bytes in a file, so a net's fields are counted
// before it is parsed.

#include <fmt/core.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <map>

#include "tabiya/leela/netfile/net_reading.h"

namespace tabiya::leela {
namespace {

namespace pb = google::protobuf;
using Wire = pb::internal::WireFormatLite;

/// A net of kMaxBlocks blocks has about 600,000.
constexpr int64_t kMaxFields = 1 << 20;

/// It stops at the first damage, which is for the parser to report.
bool count_fields(pb::io::CodedInputStream& stream, const pb::Descriptor& type, int64_t& total,
                  const std::string& name) {
  std::map<const pb::FieldDescriptor*, int> items;
  while (const uint32_t tag = stream.ReadTag()) {
    const pb::FieldDescriptor* field = type.FindFieldByNumber(Wire::GetTagFieldNumber(tag));
    const Wire::WireType wire = Wire::GetTagWireType(tag);
    const bool has_length = wire == Wire::WIRETYPE_LENGTH_DELIMITED;
    int length = 0;
    if (has_length && !stream.ReadVarintSizeAsInt(&length)) return false;
    total += field != nullptr && field->is_packable() ? 1 + length : 1;
    if (total > kMaxFields)
      refuse_damaged(name, fmt::format("the net has more than {} fields", kMaxFields));

    if (has_length && field != nullptr && field->message_type() != nullptr) {
      if (field->is_repeated() && ++items[field] > kMaxBlocks) {
        refuse_damaged(
            name, fmt::format("the net has more than {} {} blocks", kMaxBlocks, field->name()));
      }
      const auto limit = stream.PushLimit(length);
      if (!count_fields(stream, *field->message_type(), total, name)) return false;
      stream.PopLimit(limit);
    } else if (wire != Wire::WIRETYPE_START_GROUP && wire != Wire::WIRETYPE_END_GROUP) {
      if (!(has_length ? stream.Skip(length) : Wire::SkipField(&stream, tag))) return false;
    }
  }
  return stream.ConsumedEntireMessage();
}

}  // namespace

void check_field_counts(std::string_view message, const std::string& name) {
  pb::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(message.data()),
                                  static_cast<int>(message.size()));
  int64_t total = 0;
  count_fields(stream, *pblczero::Net::descriptor(), total, name);
}

}  // namespace tabiya::leela
