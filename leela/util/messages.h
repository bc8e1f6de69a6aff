#pragma once

// Reaches the fields of any protobuf message, by walking them all or by a path such as "a.b[1].c".

#include <google/protobuf/message.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tabiya/engine/base/function_ref.h"

namespace tabiya::leela {

/// One part of a path: `name` or `name[index]`.
struct PathPart {
  std::string name;
  /// It is negative if the name is followed by anything but an index in brackets.
  std::optional<int> index;
};
PathPart parse_path_part(std::string_view text);

/// A field of a message, or one element of a repeated field.
struct FieldValue {
  const google::protobuf::Message& owner;
  const google::protobuf::FieldDescriptor* field;
  int index = -1;
  std::string path;

  const google::protobuf::Message& message() const;
  std::string string() const;
  /// The value of a number, flag or enum.
  double number() const;
  /// The value as a textproto writes it, on one line.
  std::string text() const;
};

/// Visits each value that is set, depth first. It enters a nested message if `visit` returns true.
void for_each_value(const google::protobuf::Message& message,
                    FunctionRef<bool(const FieldValue&)> visit, const std::string& prefix = "");

/// Sets a number, flag or enum. A repeated field gets one more element.
void set_number(google::protobuf::Message& owner, const google::protobuf::FieldDescriptor* field,
                double number);
void set_string(google::protobuf::Message& owner, const google::protobuf::FieldDescriptor* field,
                const std::string& text);

// These two take a path of fields that the schema has.

/// Returns null if the message, or one on the way to it, is absent.
const google::protobuf::Message* message_at(const google::protobuf::Message& root,
                                            std::string_view path);
/// Creates the messages that are absent.
google::protobuf::Message& mutable_message_at(google::protobuf::Message& root,
                                              std::string_view path);

std::vector<std::string> field_names(const google::protobuf::Descriptor& type);
/// The fix for a field name that `type` lacks.
std::string field_suggestion(std::string_view name, const google::protobuf::Descriptor& type);

}  // namespace tabiya::leela
