#include "tabiya/leela/util/messages.h"

#include <fmt/core.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <charconv>

#include "tabiya/leela/util/nearest.h"

namespace tabiya::leela {
namespace {

namespace pb = google::protobuf;
using pb::FieldDescriptor;
using pb::Reflection;

/// Takes the first part off a path.
std::pair<const FieldDescriptor*, int> take_part(const pb::Message& owner, std::string_view& path) {
  const std::string_view text = path.substr(0, path.find('.'));
  path.remove_prefix(std::min(path.size(), text.size() + 1));
  const auto [name, index] = parse_path_part(text);
  return {owner.GetDescriptor()->FindFieldByName(name), index.value_or(0)};
}

template <class T>
T get(const FieldValue& value, auto single, auto repeated) {
  const Reflection& reflection = *value.owner.GetReflection();
  return static_cast<T>(value.index < 0
                            ? (reflection.*single)(value.owner, value.field)
                            : (reflection.*repeated)(value.owner, value.field, value.index));
}

}  // namespace

PathPart parse_path_part(std::string_view text) {
  const std::string name(text.substr(0, text.find('[')));
  if (name.size() == text.size()) return {name};
  const char* end = text.data() + text.size();
  int index = -1;
  const char* rest = std::from_chars(text.data() + name.size() + 1, end, index).ptr;
  return {name, std::string_view(rest, end) == "]" ? index : -1};
}

const pb::Message& FieldValue::message() const {
  const Reflection& reflection = *owner.GetReflection();
  return index < 0 ? reflection.GetMessage(owner, field)
                   : reflection.GetRepeatedMessage(owner, field, index);
}

std::string FieldValue::string() const {
  return get<std::string>(*this, &Reflection::GetString, &Reflection::GetRepeatedString);
}

double FieldValue::number() const {
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_FLOAT:
      return get<double>(*this, &Reflection::GetFloat, &Reflection::GetRepeatedFloat);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return get<double>(*this, &Reflection::GetDouble, &Reflection::GetRepeatedDouble);
    case FieldDescriptor::CPPTYPE_BOOL:
      return get<double>(*this, &Reflection::GetBool, &Reflection::GetRepeatedBool);
    case FieldDescriptor::CPPTYPE_ENUM:
      return get<double>(*this, &Reflection::GetEnumValue, &Reflection::GetRepeatedEnumValue);
    case FieldDescriptor::CPPTYPE_INT32:
      return get<double>(*this, &Reflection::GetInt32, &Reflection::GetRepeatedInt32);
    case FieldDescriptor::CPPTYPE_UINT32:
      return get<double>(*this, &Reflection::GetUInt32, &Reflection::GetRepeatedUInt32);
    default:
      return get<double>(*this, &Reflection::GetUInt64, &Reflection::GetRepeatedUInt64);
  }
}

std::string FieldValue::text() const {
  pb::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  printer.SetUseShortRepeatedPrimitives(true);
  printer.SetUseUtf8StringEscaping(true);
  std::string text;
  printer.PrintFieldValueToString(owner, field, index, &text);
  return field->message_type() != nullptr ? "{ " + text + "}" : text;
}

void for_each_value(const pb::Message& message, FunctionRef<bool(const FieldValue&)> visit,
                    const std::string& prefix) {
  const Reflection& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const int end = field->is_repeated() ? reflection.FieldSize(message, field) : 0;
    for (int index = field->is_repeated() ? 0 : -1; index < end; ++index) {
      const FieldValue value = {
          message, field, index,
          prefix + std::string(field->name()) + (index < 0 ? "" : fmt::format("[{}]", index))};
      if (visit(value) && field->message_type() != nullptr)
        for_each_value(value.message(), visit, value.path + '.');
    }
  }
}

void set_number(pb::Message& owner, const FieldDescriptor* field, double number) {
  const auto set = [&](auto value, auto single, auto repeated) {
    (owner.GetReflection()->*(field->is_repeated() ? repeated : single))(&owner, field, value);
  };
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_FLOAT:
      return set(static_cast<float>(number), &Reflection::SetFloat, &Reflection::AddFloat);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return set(number, &Reflection::SetDouble, &Reflection::AddDouble);
    case FieldDescriptor::CPPTYPE_BOOL:
      return set(number != 0, &Reflection::SetBool, &Reflection::AddBool);
    case FieldDescriptor::CPPTYPE_ENUM:
      return set(static_cast<int>(number), &Reflection::SetEnumValue, &Reflection::AddEnumValue);
    case FieldDescriptor::CPPTYPE_INT32:
      return set(static_cast<int32_t>(number), &Reflection::SetInt32, &Reflection::AddInt32);
    case FieldDescriptor::CPPTYPE_UINT32:
      return set(static_cast<uint32_t>(number), &Reflection::SetUInt32, &Reflection::AddUInt32);
    default:
      return set(static_cast<uint64_t>(number), &Reflection::SetUInt64, &Reflection::AddUInt64);
  }
}

void set_string(pb::Message& owner, const FieldDescriptor* field, const std::string& text) {
  const Reflection& reflection = *owner.GetReflection();
  field->is_repeated() ? reflection.AddString(&owner, field, text)
                       : reflection.SetString(&owner, field, text);
}

const pb::Message* message_at(const pb::Message& root, std::string_view path) {
  if (path.empty()) return &root;
  const auto [field, index] = take_part(root, path);
  const Reflection& reflection = *root.GetReflection();
  if (field->is_repeated() ? index >= reflection.FieldSize(root, field)
                           : !reflection.HasField(root, field))
    return nullptr;
  return message_at(FieldValue{root, field, field->is_repeated() ? index : -1}.message(), path);
}

pb::Message& mutable_message_at(pb::Message& root, std::string_view path) {
  if (path.empty()) return root;
  const auto [field, index] = take_part(root, path);
  const Reflection& reflection = *root.GetReflection();
  if (!field->is_repeated())
    return mutable_message_at(*reflection.MutableMessage(&root, field), path);
  while (reflection.FieldSize(root, field) <= index) reflection.AddMessage(&root, field);
  return mutable_message_at(*reflection.MutableRepeatedMessage(&root, field, index), path);
}

std::vector<std::string> field_names(const pb::Descriptor& type) {
  std::vector<std::string> names;
  names.reserve(static_cast<size_t>(type.field_count()));
  for (int i = 0; i < type.field_count(); ++i) names.emplace_back(type.field(i)->name());
  return names;
}

std::string field_suggestion(std::string_view name, const pb::Descriptor& type) {
  return type.field_count() == 0 ? "leave the block empty" : suggestion(name, field_names(type));
}

}  // namespace tabiya::leela
